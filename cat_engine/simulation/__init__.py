"""Giving tests to simulated examinees, and measuring how well they do.

    study        what to compare: the keys of a study file, and sweeps of a design's settings
    examinees    who is tested, a block at a time, and their abilities by section and strand
    truth        what is assumed of how they answer; a bank as a calibration would estimate it
    replay       real people in their place, and the items held out to judge them by
    timing       how long they take, and what time limits do
    placement    their group or age, for a design with norms or starts by those
    arms         a design or a form, as a study gives it
    run          sends blocks through arms, and adds up what comes back
    workers      where blocks run
    tally        a block's results as sums, which add across blocks
    performance  figures and their Monte Carlo errors, from a tally
    search       a design for `needs`, along the `tradeoff` of length; `gaps` if there is none

Blocks are cut, and their sums added, in one order whatever the workers, so output is identical.
"""
