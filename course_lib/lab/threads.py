"""How many cores torch may use.

Its threads wait for each other at every operation. If another program holds one of their cores,
the waiting can take many times longer than the work.
"""

import torch

ALL = torch.get_num_threads()  # one for each core, unless OMP_NUM_THREADS asks for fewer


def leave_a_core_free() -> None:
    """Let torch use every core but one. That suits a pretrained model; a small one needs only 1."""
    torch.set_num_threads(max(1, ALL - 1))
