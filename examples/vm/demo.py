"""Labels the demo's ten digits in a virtual machine. Any arguments go to tosavk-vhost."""

import sys

from examples.demo.demo import HERE, draw
from examples.vm.machine import Machine


def main() -> None:
    files = {name: HERE / name for name in ("model.tosa", "images.npy")}
    script = "tosavk run --device virtio model.tosa -i images.npy -o /out"
    try:
        with Machine(script, files, ["--allow-software", *sys.argv[1:]]) as machine:
            print(f"{machine.read('log')}Booting a guest to run: {script}", file=sys.stderr)
            draw(machine.finish() / "output_0.npy")
    except RuntimeError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
