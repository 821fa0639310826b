"""The adaptive engine: one cohort step under both a live session and the simulator.

    design     what the user asks for            plan      a design worked out for one bank
    rules      the roles that a rule can play    cohort    N examinees: select, observe, review
    step       what a rule sees                  session   a cohort of one, with a log and a clock

Nothing here does I/O. Answers and the time are passed in.
"""
