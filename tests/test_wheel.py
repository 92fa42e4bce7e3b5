"""What an installed wheel must carry beside the code."""

import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_carries_its_data_and_finds_its_recipes(tmp_path):
    build = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT]
    subprocess.run(build, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
    for name in ("py.typed", "weights/alnet-lite.onnx", "weights/MODEL_CARD.md"):
        assert (tmp_path / "rsisod" / name).read_bytes() == (ROOT / "rsisod" / name).read_bytes()
    code = (
        "from rsisod.training.config import RECIPES, load_config;"
        "print(RECIPES, load_config('configs/alnet-r.yaml', {}).epochs)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed.strip() == f"{tmp_path / 'rsisod' / 'configs'} 65"
