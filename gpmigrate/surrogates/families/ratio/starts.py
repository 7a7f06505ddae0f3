"""Starts that hold many tables at once, for the search to thin out.

Growing block by block can settle on a mimic of the true structure. A start that contains the truth seldom does.
"""

from collections.abc import Iterator, Sequence
from itertools import product

from gpmigrate.formula import Reference
from gpmigrate.surrogates.families.ratio import constants as c
from gpmigrate.surrogates.families.ratio.frame import Block, Frame, Side
from gpmigrate.surrogates.families.ratio.growth import Space, closure


def wide_start(
    frame: Frame, space: Space, factors: list[list[int]], split: Sequence[int], rough: Sequence[int], room: int
) -> dict[Block, float]:
    """Blocks with their priors: whole tables along the `rough` dimensions, or else smooth ones along all.

    Every table comes once for each context, each regime of the `split`, and each of the `factors`.
    """
    dimensions = frame.dimensions
    blocks: dict[Block, float] = {Block(Side.OFFSET): c.FEE_PRIOR} if Side.OFFSET in space.dimensions else {}
    for number in set(space.dimensions.get(Side.LOADING, ())) - space.doubted:
        if dimensions[number].is_context:
            blocks[Block(Side.LOADING, ((number, 1),))] = c.LOADING_PRIOR
    for side in space.dimensions.keys() - {Side.OFFSET, Side.LOADING}:
        numbers = [number for number in space.dimensions[side] if number not in space.doubted]
        tables = rough or [n for n in numbers if not dimensions[n].is_context and dimensions[n].centred]
        for (stem, share), table in product(_stems(frame, side, numbers, factors, split), tables):
            last = (
                dimensions[table].band_count
                if rough
                else min(dimensions[table].band_count, c.SMOOTH_BANDS - (share < 1))
            )
            for band in range(1, last + 1):
                blocks[stem.with_band(table, band)] = share * c.BAND_DECAY ** min(band, (c.SLOW_DECAY_FROM + band) / 2)
    ranked = sorted(blocks, key=lambda block: (-blocks[block], block))
    priors = closure(frame, {block: blocks[block] for block, part in frame.parts(ranked).items() if part.stop <= room})
    links = {number for number, dimension in enumerate(dimensions) if isinstance(dimension.source, Reference)}
    return {block: prior * (c.LINK_REACH if links & dict(block.bands).keys() else 1) for block, prior in priors.items()}


def _stems(
    frame: Frame, side: int, numbers: list[int], factors: list[list[int]], split: Sequence[int]
) -> Iterator[tuple[Block, float]]:
    """What a table may be multiplied by, and the share of its prior that it then keeps."""
    dimensions = frame.dimensions
    contexts = [[n] for n in numbers if dimensions[n].is_context and dimensions[n].centred]
    links = factors if side == Side.NUMERATOR else []
    regimes = [[n] for n in split] if split and side == Side.NUMERATOR else [[]]
    for context, link, regime in product([[], *contexts], [[], *links], regimes):
        yield (
            Block(side, tuple(sorted((n, 1) for n in (*context, *link, *regime)))),
            c.CONTEXT_SHARE if context else 1.0,
        )
