"""Adds to a wheel, from Debian's packages, the licence of each library that it carries."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from auditwheel.wheeltools import InWheel

wheel = Path(sys.argv[1])
with InWheel(wheel, wheel) as root:
    licences = next(root.glob("*.dist-info")) / "licenses"
    # The packages' notices refer to these for the full texts.
    shutil.copytree("/usr/share/common-licenses", licences / "common-licenses")
    # auditwheel puts a digest in each name. xxHash is compiled in from its header.
    names = [re.sub(r"-[0-9a-f]{8}\.", ".", path.name) for path in root.glob("*.libs/*")]
    for name in [*names, "xxhash.h"]:
        package = subprocess.check_output(["dpkg", "-S", f"*/{name}"], text=True).split(":")[0]
        shutil.copyfile(f"/usr/share/doc/{package}/copyright", licences / f"{name}.copyright")
