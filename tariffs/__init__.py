"""Stand-ins for a legacy system: ordinary tariff files with their calculators."""

from pathlib import Path

K2204 = Path(__file__).with_name("k2204.toml")
R1_08 = Path(__file__).with_name("r1_08.toml")
KLV = Path(__file__).with_name("klv.toml")
