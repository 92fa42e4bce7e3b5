"""The public repositories that hold the pictures, each at a pinned commit."""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Source:
    """A repository and the commit of it that the labels were made for."""

    url: str
    commit: str

    def checkout(self, parent: Path) -> Path:
        """Return its folder in `parent`. A missing one is cloned, whole or not at all."""
        folder = parent / self.url.rpartition("/")[2]
        if not folder.is_dir():
            parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=parent, prefix=".clone-") as temporary:
                clone = Path(temporary, folder.name)
                clone.mkdir()
                for arguments in (
                    ["init", "--quiet"],
                    ["fetch", "--depth=1", self.url, self.commit],
                    ["checkout", "--quiet", self.commit],
                ):
                    subprocess.run(["git", *arguments], cwd=clone, check=True)
                clone.rename(folder)
        return folder


AID = Source("https://github.com/zlima/testtensor", "f6a0f74645eab10754425bff50747e508290dee1")
AMAZON = Source(
    "https://github.com/Hearts-miku/Satellite-Segmentation",
    "6ffbc5c11f0d900a69180e8313049bf9627499f1",
)
COURTS = Source(
    "https://github.com/whiskey-hotel/tennis-court-locator",
    "e103dc404d3a2aec9a61777ace4c20afe2933bda",
)
DEEPGLOBE = Source(
    "https://github.com/fanoping/DLCV2018SPRING", "3369987e40547a8b2389b49fdf2c7a6474a46a5e"
)
DUBAI = Source(
    "https://github.com/Kaarti22/satellite-imagery", "4943c52893442a9547e0f36fc69c354bd3244e95"
)
FAIR_MODELS = Source(
    "https://github.com/hotosm/fAIr-models", "95f0727e8fb05816c1544766e8039f5237c3867d"
)
FAIR_UTILITIES = Source(
    "https://github.com/hotosm/fAIr-utilities", "61f15156c4d399be9068ea1fa3e9b85915345076"
)
HRSC = Source(
    "https://github.com/whulizheng/Remote-Sensing-Segmentation-Augmentation",
    "9c0e585d2d2767293de86d318831df30d89b5cee",
)
ILLINOIS = Source(
    "https://github.com/Nitya-Mula/Reservoir-Detector", "652dd4c9be31db10af8e71ace3b201f65b59d7a8"
)
IOWA = Source(
    "https://github.com/lbborkowski/wind-turbine-detector",
    "b8ddd9c88346c599e431923b561f358fbd0d5b5c",
)
ISAID = Source(
    "https://github.com/mihajlov39547/iSAID-Sliced-512", "a9db8880a048bbf0505c35bb1bc50fccc1f4770e"
)
MERCED = Source(
    "https://github.com/baekhos/Remote-Sensing-Image-Classification-TerrainClassification",
    "24af985a743cece84df4f36ecb76308ab2ff2ce3",
)
MORAVIA = Source(
    "https://github.com/JiriPazdera/Semantic-segmentation-of-aerial-images",
    "d5d01e66124d538397b5f268c3e2beec8ac881b0",
)
MULTISPECTRAL = Source(
    "https://github.com/bassantsherif123/ComputerVision_Satellite_Image_Water_Segmentation",
    "44693f140697e406cd61a87383393659e44ed047",
)
RESISC = Source(
    "https://github.com/leewssam/NPU-RESISC45-Classification",
    "df2bd5ba8879728766e1e0d27c31efb3a56ee22a",
)
RSSCN7 = Source("https://github.com/palewithout/RSSCN7", "6d77849df87d242b323184ab096e44dd63730c7e")
SENTINEL = Source(
    "https://github.com/EdwardQimingCen/water-body-segmentation",
    "08c7643b3497e9b534292410b4ba6fce20eba2a5",
)
TANKS = Source(
    "https://github.com/GeNiaaz/Oiltank-Capacity-Detection",
    "00193b7adaa7d878bfb1bc3b897fce3dbd5fef99",
)
