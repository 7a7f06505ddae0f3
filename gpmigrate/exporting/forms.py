"""The forms that a model can be exported in, by the ending of the file's name."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from gpmigrate.arrays import Floats, Ints
from gpmigrate.errors import InputError
from gpmigrate.exporting.destination import INDEX
from gpmigrate.exporting.drafting import plan_of
from gpmigrate.exporting.module import ModuleRuntime, module_text
from gpmigrate.exporting.plan import Plan, UnwritableError
from gpmigrate.run import Run
from gpmigrate.surrogates.predictor import Predictor


class Made(NamedTuple):
    content: bytes  # the file, or a folder's index
    runtime: Callable[[Ints], tuple[Floats, Floats]]  # the final outputs, and those before rounding
    beside: Mapping[str, bytes] | None = None  # a folder's other files


class Form(NamedTuple):
    name: str
    make: Callable[[Run, Predictor], Made]
    instead: str  # what to use if this form fails
    extra: str = ""
    most_contracts: int | None = None  # of each portfolio, for a form that is slow to run


def _plan(run: Run, predictor: Predictor) -> Plan:
    if not predictor.formula:
        raise InputError(
            f"The model {run.setup.model} has no formula or tables to write down. Export it as .onnx, "
            "or start a run with the model auto."
        )
    try:
        return plan_of(run.tariff, predictor.formula, predictor.sha256)
    except UnwritableError as error:
        raise InputError(f"Nothing was written: {error}. Export this model as .onnx.") from None


def _module(run: Run, predictor: Predictor) -> Made:
    text = module_text(plan := _plan(run, predictor))
    return Made(text.encode(), ModuleRuntime(text, plan))


def _workbook(run: Run, predictor: Predictor) -> Made:
    from gpmigrate.exporting.workbook import Workbook

    workbook = Workbook(_plan(run, predictor))
    return Made(workbook.content, workbook)


def _folder(run: Run, predictor: Predictor) -> Made:
    """It holds the module's steps and tables, so it is checked as the module."""
    from gpmigrate.exporting.folder import files_of

    files = files_of(plan := _plan(run, predictor))
    return Made(files.pop(INDEX), ModuleRuntime(module_text(plan), plan), files)


def _graph(run: Run, predictor: Predictor) -> Made:
    from gpmigrate.exporting.onnx_file import GraphRuntime, graph_of

    metadata = {"model_sha256": predictor.sha256, "tariff_sha256": run.setup.tariff_sha256, "model": run.setup.model}
    content = graph_of(predictor).model(run.tariff.name, metadata).SerializeToString()
    return Made(content, GraphRuntime(content, run.tariff))


FORMS = {
    ".py": Form("a Python module", _module, ".onnx or `gpmigrate predict`"),
    ".xlsx": Form("a workbook", _workbook, ".py or .onnx", "workbook", most_contracts=10_000),
    ".onnx": Form("ONNX", _graph, "`gpmigrate predict`, or the model auto", "onnx"),
    "": Form("tables and parameters", _folder, ".onnx or `gpmigrate predict`"),
}
