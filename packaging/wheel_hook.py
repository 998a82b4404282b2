"""Has make build the library and the program, and puts them in the wheel."""

import os
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class MakeHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build = os.environ.get("BUILD", "build")
        for command in (["packaging/deps.sh", "--check"], ["make", f"BUILD={build}", "stripped"]):
            if subprocess.run(command, cwd=self.root, check=False, close_fds=False).returncode != 0:
                raise SystemExit("modelrepo could not be built")
        for name in ("libmodelrepo.so", "modelrepo"):
            built = Path(self.root, build, "stripped", name)
            build_data["force_include"][str(built)] = f"modelrepo/{name}"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
