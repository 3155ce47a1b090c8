"""Random runs of transformations. Those that are refused are left out."""

from contextlib import suppress
from random import Random

from minifuser import loops
from minifuser.schedules.choice import tuned
from minifuser.schedules.plain import plain_gpu


def random_steps(nest, seed):
    """Half start from somewhere in a recipe, since chance alone seldom gets that far."""
    random = Random(f"{seed} {nest.kept}")
    if random.random() < 0.5 and nest.elements:
        chosen = tuned(nest, random.choice(["cpu", "cpu", "gpu"]))
        nest = random.choice((chosen[0] if chosen else plain_gpu(nest)).history)
    elif random.random() < 0.5:  # Barriers inside loops are where drivers go wrong.
        axis = random.choice(nest.reduced or nest.kept)
        with suppress(loops.ScheduleError):
            nest = loops.bind(loops.split(nest, axis, random.choice([2, 4, 8])), axis, "worker")
    for _ in range(random.choice([6, 15, 40])):
        with suppress(loops.ScheduleError):
            nest = random_step(nest, random)
    return nest


def random_step(nest, random):
    names = [axis.name for axis in nest.axes]
    axis, tail = random.choice(names), random.choice(["shorten", "step back"])
    array = random.choice([each.name for each in (*nest.loads, *nest.stores)])
    factor, at = random.choice([1, 2, 2, 3, 4, 8, 16, 17, 32]), random.randrange(len(names))
    serial = [each.name for each in nest.axes if each.role != "task"] or names
    steps = [
        lambda: loops.split(nest, axis, factor, tail=tail),
        lambda: loops.split(nest, axis, factor, passes=random.choice([None, [0], [1], [0, 2]])),
        lambda: loops.split(nest, axis, factor, fixed=False, at_most=random.choice([None, 32])),
        lambda: loops.reorder(nest, *random.sample(names, random.randint(1, len(names)))),
        lambda: loops.reorder(nest, *random.sample(names, min(2, len(names)))),
        lambda: loops.merge(nest, *names[at : at + 2]),
        lambda: loops.bind(nest, serial[0], "task"),
        lambda: loops.bind(nest, axis, random.choice(["worker", "worker", "lanes", "unrolled"])),
        lambda: loops.vectorise(nest, axis, tail=tail),
        lambda: loops.flatten(nest, *names[at:]),
        lambda: loops.specialise(nest, axis, size=random.random() < 0.5),
        lambda: loops.bound(nest, axis, 40),
        lambda: loops.stage(nest, array, axis),
        lambda: loops.cache(nest, random.choice(nest.operations).name),
        lambda: loops.prefetch(nest, array, axis, factor, in_pass=random.choice([None, 0, 1])),
        lambda: loops.stream(nest, array),
    ]
    steps += bool(nest.tiled_products) * [
        lambda: loops.stage(nest, random.choice(nest.operations).name, axis),
        lambda: loops.divide_last(nest),
        lambda: loops.online(nest, (nest.inner_axes or nest.axes)[0].name),
        lambda: loops.skip_blocks(nest),
    ]
    return random.choice(steps)()
