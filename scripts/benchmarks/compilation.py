"""Time what compiling costs in ordinary use. Each part runs in a new process."""

import functools

import numpy as np

from benchmarks.cases import generate_data
from benchmarks.timing import get_peak_gigabytes, run_in_new_process, time_calls, use_empty_cache


def measure_compile_overhead(rows, features):
    """How much longer a first fit and prediction take than warm ones."""
    from jaxsmo.sklearn import SVC

    X, y = generate_data(rows, features)
    first, warm, _ = time_calls(lambda: SVC().fit(X, y).predict(X))
    return first - warm


def time_nearby():
    for rows in (400, 20_000):
        empty = run_in_new_process(measure_compile_overhead, rows, 20)
        reused = run_in_new_process(measure_compile_overhead, rows + rows // 10, 23)
        print(
            f"{rows} rows, over warm: empty cache {empty:.2f} s, after similar data {reused:.2f} s"
        )


def time_shapes():
    import jaxsmo

    random, overhead = np.random.default_rng(0), 0
    for count in range(1, 201):
        log_shape = random.uniform(np.log([100, 2]), np.log([60_000, 1000]))
        rows, features = np.exp(log_shape).astype(int)
        X, y = generate_data(rows, features, noise=0)
        X[:, 0] += 2 * y  # nearly separable, so that the solves are short
        first, warm, _ = time_calls(functools.partial(jaxsmo.fit, X, y), repeats=1)
        overhead += first - warm
        if count % 50 == 0:
            print(f"{count} shapes: {overhead:.0f} s over warm, peak {get_peak_gigabytes():.1f} GB")


def time_rfe():
    from sklearn.feature_selection import RFE

    from jaxsmo.sklearn import SVC

    X, y = generate_data(2000, 21)
    search = RFE(SVC(kernel="linear"), n_features_to_select=1)
    print(f"RFE over 20 widths: {time_calls(lambda: search.fit(X, y), repeats=0).first:.1f} s")


def measure_longest_pause():
    import jaxsmo

    X, y = generate_data(10_000, 20)
    model = jaxsmo.fit(X, y)
    model.predict(X)
    batches = [X[:count] for count in (1, 2, 9, 33, 65, 100, 700, 2049, 5000)]
    timings = [time_calls(functools.partial(model.predict, batch), repeats=1) for batch in batches]
    return max(first - warm for first, warm, _ in timings)


def time_batches():
    pauses = [run_in_new_process(measure_longest_pause) for _ in range(2)]
    print(f"a new batch size pauses for at most {1000 * pauses[1]:.1f} ms, with the cache filled")


def time_train():
    import jax

    import jaxsmo

    for rows in (400, 5000):
        X, y = generate_data(rows, 20)
        call = jax.jit(lambda X, y: jaxsmo.train(X, y).bias)
        first, warm, _ = time_calls(lambda: float(call(X, 2 * y - 1)), repeats=1)  # noqa: B023
        print(f"jit(train) on {rows} rows: first call {first:.2f} s, then {warm:.3f} s")


def time_many():
    import jax
    from sklearn.svm import SVC

    import jaxsmo

    X, y = generate_data(100 * 1000, 30)
    X, y = X.reshape(1000, 100, 30).astype(np.float32), 2 * y.reshape(1000, 100) - 1
    for kernel in (jaxsmo.RBF(), jaxsmo.Linear()):
        call = jax.jit(jax.vmap(lambda X, y, k=kernel: jaxsmo.train(X, y, kernel=k).bias))
        warm = time_calls(lambda call=call: call(X, y).block_until_ready(), time_limit=30).warm
        loop = time_calls(
            lambda k=kernel: [SVC(kernel=k.name).fit(*d) for d in zip(X, y, strict=True)], repeats=0
        ).first
        print(
            f"1,000 problems of 100 x 30, {kernel.name}: {warm:.3f} s; a loop of SVC {loop:.2f} s"
        )


def time_episodes(count=256, ways=5, shots=5, features=64, C=0.1):
    """The value and gradient of a few-shot loss, beside qpax on the same one-vs-rest duals."""
    import jax
    import jax.numpy as jnp
    import qpax

    import jaxsmo

    random, y = np.random.default_rng(0), np.arange(ways).repeat(shots)
    centres, n = random.normal(size=(count, ways, features)), len(y)
    support, query = centres[:, y] + 2 * random.normal(size=(2, count, n, features))
    embedding = np.eye(features, dtype=np.float32) / features**0.5

    def solve_with_jaxsmo(X):
        svm, kernel = jaxsmo.CSVC(C), jaxsmo.Linear()
        return jaxsmo.train(X, y, svm=svm, kernel=kernel, n_classes=ways, multiclass="ovr").coef

    def solve_with_qpax(X):
        def solve_machine(signs):
            Q = X @ X.T * signs * signs[:, None] + 1e-6 * jnp.eye(n)
            G, h = np.vstack([-np.eye(n), np.eye(n)]), np.repeat([0, C], n)
            problem = Q, -np.ones(n), signs[None], np.zeros(1), G, h
            return signs * qpax.solve_qp_primal(*map(jnp.asarray, problem))

        return jax.vmap(solve_machine)(2.0 * (y == np.arange(ways)[:, None]) - 1)

    for solve in (solve_with_jaxsmo, solve_with_qpax):

        def compute_loss(embedding, X, Z, solve=solve):
            X, Z = X @ embedding, Z @ embedding
            return -jax.nn.log_softmax(10 * Z @ (solve(X) @ X).T)[np.arange(n), y].mean()

        def compute_mean_loss(embedding, compute_loss=compute_loss):
            return jax.vmap(compute_loss, (None, 0, 0))(embedding, support, query).mean()

        call = jax.jit(jax.value_and_grad(compute_mean_loss))
        first, warm, (value, gradient) = time_calls(
            lambda call=call: jax.block_until_ready(call(embedding)), repeats=5
        )
        print(
            f"{count} episodes {solve.__name__}: first {first:.1f} s, then {warm:.3f} s; "
            f"loss {value:.4f}, gradient norm {np.linalg.norm(gradient):.4f}"
        )


PARTS = {
    part.__name__.removeprefix("time_"): part
    for part in (
        time_nearby,
        time_shapes,
        time_rfe,
        time_batches,
        time_train,
        time_many,
        time_episodes,
    )
}


def add_arguments(parser):
    parser.add_argument("parts", nargs="*", choices=PARTS, help="default: all")


def run(arguments):
    for name in arguments.parts or PARTS:
        with use_empty_cache():
            # These two start processes of their own.
            PARTS[name]() if name in ("nearby", "batches") else run_in_new_process(PARTS[name])
