"""Prices policies with an exported model. It needs onnxruntime, and nothing of gpmigrate.

python score.py model.onnx sex=female age=48 term=10 sum_insured=60000
"""

import sys

import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1])
policy = dict(argument.split("=") for argument in sys.argv[2:])
feed = {
    column.name: np.array([policy[column.name]], dtype=object if column.type == "tensor(string)" else np.float64)
    for column in session.get_inputs()
}
for output, values in zip(session.get_outputs(), session.run(None, feed), strict=True):
    print(output.name, values[0])
