"""Studies of many cases: workers, reruns, and memory over a long run."""

from functools import partial

from Testing.benchmarks import inputs
from Testing.benchmarks.command import command
from Testing.benchmarks.measuring import airwaytree, print_growth, print_table, resident_mb, seconds


def manifest(rows):
    path = inputs.new_folder() / "cases.csv"
    lines = [f'{number},"{mask}",{labels}' for number, (mask, labels) in enumerate(rows)]
    path.write_text("\n".join(["case,mask,labels", *lines]))
    return path


def small_cases(count):
    """A tenth of them are masks."""
    return manifest((inputs.tree_file(50) if n % 10 else inputs.mask_file(inputs.GRIDS[0]), "") for n in range(count))


def rerun(cases):
    action = partial(airwaytree, "analyze", cases, "--out", inputs.new_folder())
    action()
    return action


def workers(data):
    if data:
        paths = sorted([*data.glob("*/*.nii.gz"), *data.glob("*/*.nrrd"), *data.glob("*/*/airway.nii.gz")])
    else:
        paths = [inputs.mask_file(inputs.GRIDS[1])] * 30
    cases = manifest((path, "512-" if path.name.startswith("luna") else "") for path in paths)
    one, two = (seconds(partial(command, "analyze", cases, "--workers", count)) for count in (1, 2))
    again = seconds(partial(rerun, cases), repeats=1)
    return {
        "Masks": len(paths),
        "One worker (s)": one,
        "Two (s)": two,
        "Speed-up": f"{one / two:.2f}",
        "A rerun with nothing to do (s)": f"{again:.2f}",
    }


def main(data):
    print_table("Workers and reruns", [workers(data)])
    features = {"`analyze --workers 2`": lambda count: command("analyze", small_cases(count), "--workers", 2)}
    print_growth("By small cases, with the memory of all processes", (10, 100, 1000), features, resident_mb)
