"""Stands for the user's copy of our AWR."""

from rlhf_lab.algos import awr


class AWR(awr.AWR):
    pass
