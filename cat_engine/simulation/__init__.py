"""Giving tests to simulated examinees, and measuring how well they do.

    people     who sits, a block at a time         tally        sums that add across blocks
    arms       a design or a form, as a study      performance  figures from a tally
               gives it                            outcomes     one arm's examinees and answers
    run        blocks out, tallies back            comparison   several arms side by side
    workers    threads, processes or a cluster     verdict      what the figures support

Blocks are cut, and their sums added, in one order whatever the workers, so output is identical.
"""
