"""Times one contestant of `scitfds bench`. It is run as a file, so that plain `tfds.load` is
timed without scitfds imported."""

import json
import os
import resource
import sys
import time
from argparse import Namespace

import tensorflow as tf
import tensorflow_datasets as tfds


def _scitfds(job: Namespace) -> tf.data.Dataset:
    import scitfds

    options = {"batch_size": job.batch_size, "shuffle": True, "threads": job.threads}
    options["world_size"] = 1  # under a launcher too, since `tfds.load` reads everything
    if "folder" in job:
        return scitfds.load(job.folder, getattr(job, "slice", job.split), **options)
    return scitfds.load_records(job.pattern, split=job.split, **job.records, **options)


def _tfds(job: Namespace) -> tf.data.Dataset:
    builder = tfds.builder_from_directory(job.folder)
    examples = builder.as_dataset(
        split=getattr(job, "slice", job.split),
        shuffle_files=not builder.info.disable_shuffling,
        read_config=tfds.ReadConfig(try_autocache=False),
    )
    return examples.ragged_batch(job.batch_size).prefetch(tf.data.AUTOTUNE)


def _null(job: Namespace) -> tf.data.Dataset:
    import scitfds

    real = _scitfds(job)
    steps = int(real.cardinality())
    return scitfds.null_dataset(real, batch_size=job.batch_size, steps=steps if steps > 0 else 100)


def _rows(batch: object) -> int:
    first = tf.nest.flatten(batch)[0]
    return int(first.nrows()) if isinstance(first, tf.RaggedTensor) else first.shape[0]


def _bytes(batch: object) -> int:
    return sum(
        int(tf.reduce_sum(tf.strings.length(t)))
        if t.dtype == tf.string
        else t.shape.num_elements() * t.dtype.size
        for t in tf.nest.flatten(batch, expand_composites=True)
    )


def _peak_memory_bytes() -> int:
    # On Linux, getrusage would also count the process that started this one.
    try:
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))
    except OSError:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def measure(contestant: str, job: Namespace) -> dict[str, float]:
    tf.config.threading.set_inter_op_parallelism_threads(job.inter_threads)
    tf.config.threading.set_intra_op_parallelism_threads(job.intra_threads)
    start = time.perf_counter()
    dataset = {"scitfds": _scitfds, "tfds": _tfds, "null": _null}[contestant](job)
    if job.n_samples:
        dataset = dataset.take(-(-job.n_samples // job.batch_size))
    for batch in dataset.take(1):
        first_batch = time.perf_counter() - start
        sample_bytes = _bytes(batch) / _rows(batch)
    samples, start = 0, time.perf_counter()
    for batch in dataset.repeat(job.n_epochs):
        samples += _rows(batch)
        # Taken here, since freeing an autotuned iterator can block for seconds.
        seconds = time.perf_counter() - start
    return {
        "samples": samples,
        "samples_per_second": samples / seconds,
        "mb_per_second": samples * sample_bytes / seconds / 1e6,
        "time_to_first_batch_seconds": first_batch,
        "peak_memory_mb": _peak_memory_bytes() / 1e6,
    }


if __name__ == "__main__":
    try:
        print(json.dumps(measure(sys.argv[2], Namespace(**json.loads(sys.argv[3])))), flush=True)
    except Exception as error:
        lines = str(error).splitlines() or [repr(error)]
        # TensorFlow wraps our message in a traceback.
        ours = [line.split("Error: ")[-1] for line in lines if "DatasetError: " in line]
        print((ours or [" ".join(lines)])[-1], file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
