"""The entry point of `python -m benchmarks`."""

from benchmarks.machine import equalise_threads

if __name__ == "__main__":
    # BLAS reads its thread count when it is loaded, so this comes before anything imports NumPy.
    equalise_threads()

    from benchmarks.command import main

    main()
