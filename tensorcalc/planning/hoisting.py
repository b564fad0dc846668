def hoisted_from_loops(routine):
    return routine
