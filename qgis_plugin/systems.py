"""Which wheels exist for which system. CI reads this too, so it imports nothing of QGIS."""

from __future__ import annotations

OLDEST_PYTHON = 11
MAC_LIMITS = "The engine needs macOS 13 or newer, and training needs Apple silicon and macOS 14."

UV_VERSION = "0.14.0"
# The tag and the SHA-256 of uv's wheel for each platform and machine, as PyPI lists them.
UV_WHEELS = {
    ("win32", "amd64"): (
        "win_amd64",
        "sha256:bf2aa77b0798ddc74520593c4a89f37deca603761eec08a792587a934f42ecb3",
    ),
    ("darwin", "arm64"): (
        "macosx_11_0_arm64",
        "sha256:facb765f1064d5831935155ff350e181a691aeb57671edac3df03e4fc19c43ee",
    ),
    ("darwin", "x86_64"): (
        "macosx_10_12_x86_64",
        "sha256:278b26679b8213678e50c675d44fe374086ae4451c10503021fba1745af1317f",
    ),
    ("linux", "x86_64"): (
        "manylinux2014_x86_64.manylinux_2_17_x86_64",
        "sha256:db600d1278ae358b79cad74f956e1e147a9d234303dbf67c2749bb9f0446bb66",
    ),
    ("linux", "aarch64"): (
        "manylinux_2_28_aarch64",
        "sha256:48006965143d897c13ea391911db5611305bddbfb87cd3703ee5ffe72515a471",
    ),
}


def newest_python(platform: str, training: bool) -> int:
    """Return the last minor version of Python 3 for which every package has a wheel."""
    if platform == "darwin":  # On macOS 13, the wheels end there.
        return 12
    return 13 if training else 14
