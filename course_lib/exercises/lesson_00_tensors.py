"""Lesson 00, From scalars to tensors."""

import math

import torch
from torch import Tensor, tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.checking.exercise import Function
from course_lib.checking.properties import holds, separate_rows, separate_sequences
from course_lib.course import Lesson
from course_lib.exercises import downstream
from course_lib.shape_trace import Step, Trace

# linear


def _linear_cases(draw: Draw) -> list[Case]:
    return [
        case(tensor([[1.0, -2.0]]), tensor([[1.0, 0, 2], [3, 1, -1]]), tensor([0.5, 10, -20])),
        case(draw.normal(3, 3), draw.weight(3, 3), draw.normal(3)),
        case(draw.normal(4), draw.weight(4, 2), draw.normal(2)),
        case(draw.normal(2, 3, 5), draw.weight(5, 4), draw.normal(4)),
        case(draw.normal(3, 1, 2, 4), draw.weight(4, 5), draw.normal(5)),
    ]


LINEAR = Exercise(
    ref.linear,
    points=1,
    hints=(
        "One neuron multiplies each input by a weight, adds the products up, and adds its bias. "
        "Which tensor operation multiplies and adds up in one go?",
        "A matrix product pairs the last axis of its left side with the first axis of the matrix "
        "on its right. Both `x` and `w` have an axis of size I: put them so that those two meet.",
        "Use `@` with `x` on the left, and no transpose. That gives (..., O), and `b`, which is "
        "(O,), can be added to it as it is.",
    ),
    cases=_linear_cases,
    downstream=downstream.linear,
    axes={"x": "..., I", "w": "I, O", "b": "O", "return": "..., O"},
    properties=(separate_sequences("x"), separate_rows("x")),
    builtins=("linear",),
)

LINEAR.mistake(
    "bias-missing",
    "Your result is the weighted sums alone. Each neuron also has a bias, which lets it give "
    "something other than 0 when its inputs are all 0. Where is `b` used?",
    lambda x, w, b: x @ w,
)
LINEAR.mistake(
    "bias-subtracted",
    "Your result has the bias taken away from each weighted sum. A neuron adds its bias.",
    lambda x, w, b: x @ w - b,
)
LINEAR.mistake(
    "bias-multiplied",
    "Your result is each weighted sum times its bias. The bias should shift a neuron's output by "
    "the same amount whatever the input, and a product does not do that.",
    lambda x, w, b: (x @ w) * b,
)
LINEAR.mistake(
    "bias-before-product",
    "Your bias goes in before the matrix product, so it is mixed up with the inputs or the "
    "weights. Each neuron adds its own bias once, after its sum. Check your brackets.",
    lambda x, w, b: (x + b) @ w,
    lambda x, w, b: x @ (w + b),
)
LINEAR.mistake(
    "bias-repeated",
    "Your bias is added more than once. A neuron adds it a single time, however many inputs it "
    "has. Is the addition inside a loop?",
    lambda x, w, b: x @ w + 2 * b,
    lambda x, w, b: x @ w + len(w) * b,
)
LINEAR.mistake(
    "bias-shared",
    "Every neuron of yours gets the same bias. `b` holds a different one for each neuron, and can "
    "be added as a whole.",
    lambda x, w, b: x @ w + b.sum(),
    lambda x, w, b: x @ w + b[0],
    lambda x, w, b: x @ w + b[-1],
    lambda x, w, b: x @ w + b.mean(),
)
LINEAR.mistake(
    "elementwise-product",
    "You multiply `x` and `w` entry by entry, as `*` does. A neuron multiplies and then adds the "
    "products up. Which operator does both?",
    lambda x, w, b: x * w + b,
)
LINEAR.mistake(
    "product-reversed",
    "Your weights are on the left of the product. Here the inputs lie along the last axis of `x` "
    "and the first axis of `w`, and a matrix product needs those two to meet in the middle.",
    lambda x, w, b: w @ x + b,
    lambda x, w, b: w.T @ x + b,
)
LINEAR.mistake(
    "activation-added",
    "Your result has been through an activation function. This layer is the weighted sums and the "
    "bias alone; an activation is a separate step.",
    lambda x, w, b: (x @ w + b).relu(),
    lambda x, w, b: (x @ w + b).tanh(),
    lambda x, w, b: (x @ w + b).sigmoid(),
)
LINEAR.mistake(
    "mean-of-products",
    "Your neurons average their weighted inputs. They should add them up.",
    lambda x, w, b: x @ w / len(w) + b,
)
LINEAR.mistake(
    "one-input-used",
    "Each of your neurons uses just one of its inputs. If you have a loop, does it add to a total "
    "on every turn, or replace it?",
    lambda x, w, b: x[..., -1:] * w[-1] + b,
    lambda x, w, b: x[..., :1] * w[0] + b,
)
LINEAR.mistake(
    "neurons-added-together",
    "You add all the neurons' sums into one. Each neuron should keep its own: only the axis of "
    "size I is summed over, and `@` does that already.",
    lambda x, w, b: (x @ w).sum() + b,
    lambda x, w, b: (x @ w).sum(-1, True) + b,
    lambda x, w, b: (x @ w).sum(-1) + b,
)
LINEAR.mistake(
    "bias-on-wrong-axis",
    "Your bias varies from row to row. It should vary from neuron to neuron, along the last axis, "
    "and broadcasting lines it up there with no reshaping.",
    lambda x, w, b: x @ w + b.unsqueeze(-1),
)
LINEAR.mistake(
    "weights-reshaped",
    "You reshape or reorder `w`, so each neuron gets the wrong weights. It is (I, O) already, "
    "with a column for each neuron.",
    lambda x, w, b: x @ w.T.reshape(w.shape) + b,
    lambda x, w, b: x @ w.reshape(w.shape[::-1]).T + b,
)
LINEAR.mistake(
    "inputs-added-to-weights",
    "You add the inputs to the weights. A neuron multiplies each input by its weight, and adds up "
    "the products.",
    lambda x, w, b: (x.unsqueeze(-1) + w).sum(-2) + b,
)

# softmax


def _softmax_cases(draw: Draw) -> list[Case]:
    return [
        case(tensor([[2.0, 0.5, 1.0], [-1.0, 0.0, 3.0]])),
        case(draw.normal(4)),
        case(draw.normal(3, 3)),
        case(draw.normal(2, 3, 5) * 2),
        case(draw.normal(3, 1, 2, 4) * 4),
        case(tensor([[1.0, -math.inf, 2.0], [-math.inf, -math.inf, 0.5]]), about="scores of -inf"),
        case(
            tensor([[1e4, 9999.0, -1e4], [-1e4, -9998.0, -9999.0]]),
            about="very large and very negative scores",
            gradient=False,
            slack=20,  # near 10,000, float32 moves in steps of 0.001
        ),
        case(tensor([[2.0], [-3.0]]), about="only one score in each row"),
    ]


ROWS_ARE_SHARES = holds(
    lambda shares, *_: bool((shares >= 0).all() and ((shares.sum(-1) - 1).abs() < 3e-3).all()),
    "Each row of your result should be shares of a whole: none below 0, and adding up to 1 along "
    "the last axis. Yours are not. What is the last thing that you do to each row?",
)

SOFTMAX = Exercise(
    ref.softmax,
    points=2,
    hints=(
        "There are two jobs: make every score positive, then make each row add up to 1. And "
        "`exp(10000)` is too large for a float, so something must come before both.",
        "Adding the same number to a whole row changes none of its shares. Shift each row so that "
        "its largest score is 0, take `exp`, and divide by the row's total.",
        "`scores.amax(dim=-1, keepdim=True)` is each row's largest score, shaped so that it can "
        "be subtracted. After `exp`, the sum needs the same `dim` and `keepdim`.",
    ),
    cases=_softmax_cases,
    downstream=downstream.softmax,
    axes={"scores": "..., N", "return": "..., N"},
    properties=(ROWS_ARE_SHARES, separate_sequences("scores"), separate_rows("scores")),
    builtins=("softmax", "log_softmax", "softmin", "safe_softmax"),
    picture=("row", "score"),
)


def _shifted(scores: Tensor, axis: int | None = -1, keepdim: bool = True) -> Tensor:
    return scores - (scores.max() if axis is None else scores.amax(axis, keepdim))


def _shares(sizes: Tensor, axis: int | None = -1, keepdim: bool = True) -> Tensor:
    return sizes / (sizes.sum() if axis is None else sizes.sum(axis, keepdim))


def _softmax_along(peak: int | None, total: int | None) -> Function:
    return lambda scores: _shares(_shifted(scores, peak).exp(), total)


SOFTMAX.mistake(
    "softmax-overflows",
    "Your softmax is right for ordinary scores and breaks on extreme ones: `exp` of a large score "
    "is inf, `exp` of a very negative one is 0, and inf / inf and 0 / 0 are both NaN. What could "
    "you do to a whole row that leaves its shares as they are? If you shift the row already, does "
    "its largest score end up at exactly 0?",
    lambda s: _shares(s.exp()),
)
SOFTMAX.mistake(
    "softmax-axis-1",
    "Your softmax runs along axis 1, which is the last axis only when there are exactly two. "
    "Scores will come with any number of axes. How do you name the last one, whatever their "
    "number?",
    _softmax_along(1, 1),
    _softmax_along(-1, 1),
    _softmax_along(1, -1),
    lambda s: _shares(s.exp(), 1),
)
SOFTMAX.mistake(
    "softmax-wrong-axis",
    "Your shares add up to 1 down each column, or along some other early axis. They should add up "
    "to 1 along each row, which is the last axis. Which `dim` do you sum over?",
    *(_softmax_along(peak, axis) for axis in (0, -2) for peak in (axis, -1)),
    *(_softmax_along(None, axis) for axis in (0, -2)),
    *(lambda s, axis=axis: _shares(s.exp(), axis) for axis in (0, -2)),
)
SOFTMAX.mistake(
    "softmax-over-everything",
    "Your shares add up to 1 over the whole tensor, so the rows compete with each other. Each row "
    "should add up to 1 by itself. What does `.sum()` do when it is given no `dim`?",
    _softmax_along(-1, None),
    _softmax_along(None, None),
    lambda s: _shares(s.exp(), None),
)
SOFTMAX.mistake(
    "softmax-global-max",
    "You subtract the largest score of the whole tensor. A row that lies far below it then "
    "becomes all zeros after `exp`, and 0 / 0 is NaN. Each row needs its own largest score.",
    _softmax_along(None, -1),
)
SOFTMAX.mistake(
    "softmax-max-wrong-axis",
    "You subtract the largest score of each column, so the scores in one row are shifted by "
    "different amounts, and that changes their shares. Which `dim` do you take the maximum over?",
    _softmax_along(0, -1),
    _softmax_along(-2, -1),
)
SOFTMAX.mistake(
    "softmax-no-keepdim",
    "A row's sum or maximum has lost its last axis, so broadcasting lines it up with the columns "
    "instead of the rows. What does `keepdim=True` do to its shape?",
    lambda s: _shares(_shifted(s).exp(), keepdim=False),
    lambda s: _shares(s.exp(), keepdim=False),
    lambda s: _shares(_shifted(s, keepdim=False).exp()),
    lambda s: _shares(_shifted(s, keepdim=False).exp(), keepdim=False),
)
SOFTMAX.mistake(
    "softmax-no-exp",
    "You divide the scores by their total without `exp`. Scores can be negative, and shares "
    "cannot. Which step makes every one of them positive, and keeps them in order?",
    lambda s: _shares(s),
    lambda s: _shares(_shifted(s)),
    lambda s: _shares(s.abs()),
    lambda s: _shares(s.relu()),
    lambda s: _shares(s * s),
    lambda s: _shares(_shifted(s) ** 2),
)
SOFTMAX.mistake(
    "softmax-not-normalised",
    "You take `exp` of the scores and stop there, so a row does not add up to 1. What turns "
    "positive sizes into shares of a whole?",
    lambda s: _shifted(s).exp(),
    lambda s: s.exp(),
)
SOFTMAX.mistake(
    "softmax-divides-by-mean",
    "Your shares average 1, when they should add up to 1. Do you divide by a row's mean or by its "
    "total?",
    lambda s: ref.softmax(s) * s.shape[-1],
)
SOFTMAX.mistake(
    "softmax-total-of-scores",
    "You divide the exponentials by something other than their own total, so a row does not add "
    "up to 1. Is the sum taken before `exp`, or after?",
    lambda s: _shifted(s).exp() / s.sum(-1, True),
    lambda s: _shifted(s).exp() / _shifted(s).sum(-1, True),
    lambda s: _shifted(s).exp() / _shifted(s).sum(-1, True).exp(),
    lambda s: s.exp() / s.sum(-1, True),
)
SOFTMAX.mistake(
    "softmax-shifts-one-side",
    "You subtract the largest score on only one side of the division. The shift is harmless only "
    "because it cancels, so the top and the bottom must use the same exponentials.",
    lambda s: _shifted(s).exp() / s.exp().sum(-1, True),
    lambda s: s.exp() / _shifted(s).exp().sum(-1, True),
)
SOFTMAX.mistake(
    "softmax-reversed",
    "Your lowest score gets the largest share. Is there a minus sign on the scores, or is the "
    "subtraction of the maximum the wrong way round?",
    lambda s: _shares((-_shifted(s)).exp()),
    lambda s: ref.softmax(-s),
)
SOFTMAX.mistake(
    "softmax-wrong-shift",
    "You shift each row, but not so that its largest score becomes 0, and so `exp` can still "
    "overflow. Which number should be taken away from the row?",
    lambda s: _shares((s - s.amin(-1, True)).exp()),
    lambda s: _shares((s - s.mean(-1, True)).exp()),
    lambda s: _shares((s - s.abs().amax(-1, True)).exp()),
)
SOFTMAX.mistake(
    "softmax-shift-after-exp",
    "You bring in the largest value after `exp`, which is too late: by then a large score has "
    "already overflowed. Check the order of the steps, and your brackets.",
    lambda s: _shares(s.exp() - s.amax(-1, True)),
    lambda s: _shares(_shifted(s.exp())),
    lambda s: _shares(s.exp() / s.exp().amax(-1, True)),
)
SOFTMAX.mistake(
    "softmax-divides-by-max",
    "You divide the scores by their maximum. That changes the gaps between them, and the gaps are "
    "what decide the shares. Which operation leaves the gaps alone?",
    lambda s: _shares((s / s.amax(-1, True)).exp()),
)
SOFTMAX.mistake(
    "softmax-twice",
    "Your result is a softmax of a softmax, which flattens the shares towards being equal. The "
    "scores should go through it once.",
    lambda s: ref.softmax(ref.softmax(s)),
)
SOFTMAX.mistake(
    "softmax-gives-logs",
    "Your result is the logarithm of the shares, so none of it is above 0. The shares themselves "
    "are wanted.",
    lambda s: s - s.logsumexp(-1, True),
    lambda s: ref.softmax(s).log(),
)
SOFTMAX.mistake(
    "softmax-is-sigmoid",
    "You use a sigmoid where `exp` belongs. A sigmoid levels off at 1, so a high score can never "
    "pull far ahead of the others.",
    lambda s: s.sigmoid(),
    lambda s: _shares(s.sigmoid()),
)
SOFTMAX.mistake(
    "softmax-wrong-base",
    "Your shares come from powers of 2 or of 10. Softmax uses powers of e, which is what `exp` "
    "gives.",
    lambda s: ref.softmax(s * math.log(2)),
    lambda s: ref.softmax(s * math.log(10)),
)
SOFTMAX.mistake(
    "softmax-clamps",
    "You cut extreme scores off at a limit. That stops the overflow, but it makes 10,000 and "
    "9,999 equal when one should get far more than the other. Shift each row instead of cutting "
    "it.",
    *(lambda s, n=n: ref.softmax(s.clamp(-n, n)) for n in (20, 50, 80)),
    lambda s: _shares(s.clamp(max=80).exp()),
)
SOFTMAX.mistake(
    "softmax-upside-down",
    "You divide the total by each part, or multiply the two. A share is the part divided by the "
    "total.",
    lambda s: 1 / ref.softmax(s),
    lambda s: (e := _shifted(s).exp()) * e.sum(-1, True),
)
SOFTMAX.mistake(
    "softmax-extra-in-total",
    "Your rows add up to a little less than 1, because something is added to the total that you "
    "divide by. After the shift that total is at least 1, so it needs no guard against 0.",
    *(
        lambda s, extra=extra: (e := _shifted(s).exp()) / (e.sum(-1, True) + extra)
        for extra in (1.0, 0.1, 0.01, 0.001)
    ),
)
SOFTMAX.mistake(
    "softmax-wrong-divisor",
    "You divide each row by something other than its total, so it does not add up to 1. Look at "
    "the bottom of your fraction.",
    *(
        lambda s, by=by: (e := _shifted(s).exp()) / by(e)
        for by in (
            lambda e: e.shape[-1],
            lambda e: e.norm(dim=-1, keepdim=True),
            lambda e: e.cumsum(-1),
            lambda e: e.sum(-1, True) ** 2,
            lambda e: e.sum(-1, True).log(),
        )
    ),
)
SOFTMAX.mistake(
    "softmax-total-subtracted",
    "You take the total away from the exponentials. A share is a part divided by the total.",
    lambda s: (e := _shifted(s).exp()) - e.sum(-1, True),
)
SOFTMAX.mistake(
    "softmax-scores-scaled",
    "You rescale the scores before `exp`, which makes the shares sharper or flatter than they "
    "should be. Softmax takes its scores as they come.",
    *(
        lambda s, by=by: ref.softmax(s / by(s.shape[-1]))
        for by in (math.sqrt, float, lambda n: 2, lambda n: 0.5)
    ),
)
SOFTMAX.mistake(
    "softmax-exp-twice",
    "You apply `exp` twice before dividing. Once is enough.",
    lambda s: _shares(_shifted(s).exp().exp()),
    lambda s: ref.softmax(s.exp()),
)
SOFTMAX.mistake(
    "softmax-picks-the-best",
    "Your largest score takes everything. That is the hard maximum; softmax gives every score a "
    "share.",
    lambda s: (_shifted(s) == 0).float(),
)
SOFTMAX.mistake(
    "softmax-loses-minus-infinity",
    "A score of -inf gets a share from you, and it should get exactly none. It needs no special "
    "treatment: `exp(-inf)` is 0.",
    lambda s: ref.softmax(s.nan_to_num(neginf=0.0)),
)

# cross_entropy


def _cross_entropy_cases(draw: Draw) -> list[Case]:
    return [
        case(tensor([[2.0, 0.5, 1.0], [-1.0, 0.0, 3.0]]), tensor([2, 1])),
        case(tensor([[6.0, -3.0, 0.0]]), tensor([1]), about="a confident wrong prediction"),
        case(draw.normal(3, 3), tensor([2, 0, 0])),
        case(draw.normal(2, 3, 5), draw.ids(5, 2, 3)),
        case(draw.normal(4), tensor(2), about="a single prediction, with no leading axes"),
        case(draw.normal(2, 1, 3, 4), draw.ids(4, 2, 1, 3)),
    ]


CROSS_ENTROPY = Exercise(
    ref.cross_entropy,
    points=2,
    hints=(
        "Start with one prediction. What probability did the model give to the right answer, and "
        "how does a probability become a surprise?",
        "Turn the logits into probabilities with your `softmax`. From each row, `gather` the one "
        "that its target points at. Take minus the natural log of those, and then their mean.",
        "`p.gather(-1, targets.unsqueeze(-1))` picks the right answer's probability from each row "
        "of `p`. Follow it with `.log()` and `.mean()`, and remember the minus.",
    ),
    cases=_cross_entropy_cases,
    downstream=downstream.cross_entropy,
    axes={"logits": "..., V", "targets": "..."},
    builtins=("cross_entropy", "cross_entropy_loss"),
)


def _pick(values: Tensor, targets: Tensor) -> Tensor:
    return values.gather(-1, targets.unsqueeze(-1)).squeeze(-1)


def _chances(logits: Tensor, targets: Tensor) -> Tensor:
    return _pick(ref.softmax(logits), targets)


def _surprises(logits: Tensor, targets: Tensor) -> Tensor:
    return -_chances(logits, targets).log()


def _flat(loss: Function) -> Function:
    return lambda z, t: loss(z.reshape(-1, z.shape[-1]), t.reshape(-1))


def _loss_along(axis: int) -> Function:
    return lambda z, t: -_pick(z.log_softmax(axis), t).mean()


CROSS_ENTROPY.mistake(
    "loss-no-minus",
    "Your loss has the right size, but it is negative, so training would make the model worse. "
    "The log of a probability is never above 0. What turns it into a surprise?",
    lambda z, t: -_surprises(z, t).mean(),
)
CROSS_ENTROPY.mistake(
    "loss-summed",
    "You add the surprises up, so the loss grows with the number of predictions. Batches of "
    "different sizes can only be compared by their mean.",
    lambda z, t: _surprises(z, t).sum(),
)
CROSS_ENTROPY.mistake(
    "loss-not-averaged",
    "You return a surprise for each prediction. Training needs a single number to make smaller: "
    "their mean, over every axis.",
    _surprises,
    _flat(_surprises),
    lambda z, t: _surprises(z, t).unsqueeze(-1),
    lambda z, t: _surprises(z, t).mean(-1),
    lambda z, t: _surprises(z, t).mean(0),
)
CROSS_ENTROPY.mistake(
    "loss-wrong-count",
    "You divide the total surprise by the wrong count. There is one surprise for each target, "
    "over all the axes of `targets`. What do you divide by?",
    lambda z, t: _surprises(z, t).sum() / len(t),
    lambda z, t: _surprises(z, t).sum() / len(z),
    lambda z, t: _surprises(z, t).sum() / z.shape[-1],
    lambda z, t: _surprises(z, t).sum() / z.numel(),
    lambda z, t: _surprises(z, t).sum() / (t.numel() - 1),
    lambda z, t: _surprises(z, t).sum() / t.shape[-1],
    lambda z, t: _surprises(z, t).sum(-1).mean(),
)
CROSS_ENTROPY.mistake(
    "loss-not-in-nats",
    "Your loss is in other units: it uses a logarithm to base 2 or 10. Nats come from the natural "
    "logarithm.",
    lambda z, t: _surprises(z, t).mean() / math.log(2),
    lambda z, t: _surprises(z, t).mean() / math.log(10),
)
CROSS_ENTROPY.mistake(
    "loss-no-log",
    "You average the probabilities themselves, with no logarithm. Then a confident wrong answer "
    "costs hardly more than a hesitant one. How does a probability become a surprise?",
    lambda z, t: -_chances(z, t).mean(),
    lambda z, t: _chances(z, t).mean(),
    lambda z, t: 1 - _chances(z, t).mean(),
)
CROSS_ENTROPY.mistake(
    "loss-no-softmax",
    "You treat the logits as if they were probabilities already. They are raw scores: they can be "
    "negative, and a row does not add up to 1. Which step is missing?",
    lambda z, t: -_pick(z, t).mean(),
    lambda z, t: -_pick(z, t).log().mean(),
)
CROSS_ENTROPY.mistake(
    "loss-softmax-twice",
    "Softmax is applied twice: probabilities go in where logits belong. That flattens them, so "
    "the loss can never get near 0. `logsumexp` and `log_softmax` each include a softmax already.",
    lambda z, t: _surprises(ref.softmax(z), t).mean(),
)
CROSS_ENTROPY.mistake(
    "loss-log-after-mean",
    "You average the probabilities and then take the log. That lets one good prediction hide a "
    "hopeless one. Each prediction needs its own surprise before the mean.",
    lambda z, t: -_chances(z, t).mean().log(),
)
CROSS_ENTROPY.mistake(
    "loss-softmax-wrong-axis",
    "Your probabilities are shared out among the predictions. Each prediction should share out "
    "its own among the V tokens, along the last axis. Which `dim` do you use?",
    _loss_along(0),
    _flat(_loss_along(0)),
    _loss_along(1),
    _loss_along(-2),
)
CROSS_ENTROPY.mistake(
    "loss-every-target-in-every-row",
    "Every row is scored against every target. Indexing with `[:, targets]` takes whole columns, "
    "and so does broadcasting a column against a row. Each row should be paired with its own "
    "target alone.",
    _flat(lambda z, t: -z.log_softmax(-1)[:, t].mean()),
    lambda z, t: -z.log_softmax(-1)[..., t].mean(),
    lambda z, t: -z.log_softmax(-1)[:, t].mean(),
)
CROSS_ENTROPY.mistake(
    "loss-targets-pick-rows",
    "Your targets choose rows. A target is a token, so it should choose a column, within the row "
    "of its own prediction.",
    lambda z, t: -z.log_softmax(-1)[t].mean(),
    _flat(lambda z, t: -z.log_softmax(-1)[t].mean()),
    _flat(lambda z, t: -z.log_softmax(-1).gather(0, t.unsqueeze(-1)).mean()),
    _flat(lambda z, t: -z.log_softmax(-1)[t, torch.arange(len(t))].mean()),
)
CROSS_ENTROPY.mistake(
    "loss-ignores-targets",
    "Your loss does not depend on the targets: it looks at the model's favourite token, or at all "
    "of them. The surprise is at the token that really came.",
    lambda z, t: _surprises(z, z.argmax(-1)).mean(),
    lambda z, t: -z.log_softmax(-1).mean(),
    lambda z, t: -(z.softmax(-1) * z.log_softmax(-1)).sum(-1).mean(),
)
CROSS_ENTROPY.mistake(
    "loss-one-prediction",
    "Your loss is the surprise of just one of the predictions. If you use a loop, does it add to "
    "a total on every turn, and return only after the last?",
    _flat(lambda z, t: _surprises(z, t)[0]),
    _flat(lambda z, t: _surprises(z, t)[-1]),
    _flat(lambda z, t: _surprises(z, t)[-1] / len(t)),
    _flat(lambda z, t: _surprises(z, t)[0] / len(t)),
)
CROSS_ENTROPY.mistake(
    "loss-weighted-by-probability",
    "You multiply each surprise by its probability, as the formula for entropy does. Here the "
    "right answer is certain, so its surprise counts in full.",
    lambda z, t: (_chances(z, t) * _surprises(z, t)).mean(),
)
CROSS_ENTROPY.mistake(
    "loss-adds-right-logit",
    "You add the right answer's logit to the log of the total, so a higher score for the right "
    "answer raises the loss. What does the log of a quotient turn into?",
    lambda z, t: (z.logsumexp(-1) + _pick(z, t)).mean(),
)
CROSS_ENTROPY.mistake(
    "loss-padded-probability",
    "You add something to the probability before taking its log, and it is large enough to change "
    "the loss. None is needed here.",
    *(
        lambda z, t, pad=pad: -(_chances(z, t) + pad).log().mean()
        for pad in (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0)
    ),
)
CROSS_ENTROPY.mistake(
    "loss-is-perplexity",
    "You return `exp` of the loss, which is called the perplexity. The loss itself is wanted, in "
    "nats.",
    lambda z, t: _surprises(z, t).mean().exp(),
)
CROSS_ENTROPY.mistake(
    "loss-picks-before-softmax",
    "You pick out the right answers' logits first, and apply softmax to those, so the predictions "
    "compete with each other. Softmax needs each whole row of V logits.",
    _flat(lambda z, t: -_pick(z, t).log_softmax(-1).mean()),
    lambda z, t: -_pick(z, t).log_softmax(-1).mean(),
)
CROSS_ENTROPY.mistake(
    "loss-uses-sigmoid",
    "You turn each logit into a probability by itself, with a sigmoid. The V tokens have to share "
    "a total of 1, which needs softmax.",
    lambda z, t: -_pick(z, t).sigmoid().log().mean(),
    lambda z, t: torch.nn.functional.binary_cross_entropy_with_logits(z, torch.eye(z.shape[-1])[t]),
)
CROSS_ENTROPY.mistake(
    "loss-target-off-by-one",
    "You score the token next to the right one. Targets count from 0, as indices do, so they need "
    "no adjusting.",
    *(lambda z, t, by=by: _surprises(z, (t + by) % z.shape[-1]).mean() for by in (-1, 1)),
    lambda z, t: _surprises(z, t + 1).mean(),
    lambda z, t: _surprises(z, (t - 1).clamp(min=0)).mean(),
)
CROSS_ENTROPY.mistake(
    "loss-targets-misaligned",
    "Your predictions are scored against other predictions' targets. The two arrive lined up, and "
    "need no shifting or reordering.",
    _flat(lambda z, t: _surprises(z, t.roll(1)).mean()),
    _flat(lambda z, t: _surprises(z, t.roll(-1)).mean()),
    lambda z, t: _surprises(z[..., :-1, :], t[..., 1:]).mean(),
    _flat(lambda z, t: _surprises(z, t[:1].expand_as(t)).mean()),
)
CROSS_ENTROPY.mistake(
    "loss-wrong-normaliser",
    "What you set against the right answer's logit is not the log of the sum of the row's "
    "exponentials. Write out -log(softmax) for one row, and compare it with yours step by step.",
    *(
        lambda z, t, total=total: (total(z) - _pick(z, t)).mean()
        for total in (
            lambda z: z.amax(-1),
            lambda z: z.exp().sum(-1),
            lambda z: z.sum(-1),
            lambda z: z.sum(-1).log(),
            lambda z: z.exp().mean(-1).log(),
            lambda z: z.exp().sum().log(),
        )
    ),
)
CROSS_ENTROPY.mistake(
    "loss-shift-not-undone",
    "You subtract each row's largest logit in one term and not in the other, so it does not "
    "cancel. Both terms must use the same logits.",
    lambda z, t: (_shifted(z).logsumexp(-1) - _pick(z, t)).mean(),
    lambda z, t: (z.logsumexp(-1) - _pick(_shifted(z), t)).mean(),
)
CROSS_ENTROPY.mistake(
    "loss-right-logit-missing",
    "Your loss is the log of each row's total alone, so it does not depend on the targets. Where "
    "does the right answer's logit come in?",
    lambda z, t: z.logsumexp(-1).mean(),
)
CROSS_ENTROPY.mistake(
    "loss-of-wrong-answers",
    "You take the log of 1 - p, so a confident right answer costs the most. The surprise comes "
    "from p itself.",
    lambda z, t: -(1 - _chances(z, t)).log().mean(),
)
CROSS_ENTROPY.mistake(
    "loss-is-squared-error",
    "Your loss is a squared error, as in micrograd. For probabilities the loss is a surprise, "
    "which comes from a logarithm.",
    lambda z, t: (ref.softmax(z) - torch.eye(z.shape[-1])[t]).square().mean(),
    lambda z, t: (1 - _chances(z, t)).square().mean(),
)
CROSS_ENTROPY.mistake(
    "loss-not-the-mean",
    "Your loss is the largest or the middle surprise. Every prediction should count "
    "equally, in a mean.",
    *(lambda z, t, pool=pool: pool(_surprises(z, t)) for pool in (torch.max, torch.median)),
)
CROSS_ENTROPY.mistake(
    "loss-log-of-negative",
    "You take the log of a negative number, which is NaN. Is the minus sign inside the log, or is "
    "it the log of something that is a log already, such as `log_softmax`?",
    lambda z, t: -_pick(z.log_softmax(-1), t).log().mean(),
)
CROSS_ENTROPY.mistake(
    "loss-multiplies-by-ids",
    "You multiply by the targets, as the formula with one-hot vectors does. These targets are "
    "ids: use each to choose an entry of its row.",
    lambda z, t: -(t.unsqueeze(-1) * z.log_softmax(-1)).sum(-1).mean(),
    lambda z, t: -(t.unsqueeze(-1) * z.log_softmax(-1)).mean(),
)


# The lesson

TRACE = Trace(
    (
        Step("one text", lambda T, D: torch.ones(T, D)),
        *(
            Step("linear", lambda linear, x, w, b: linear(x, w, b), {"w": f"{i} {o}", "b": o})
            for i, o in ("DF", "FD", "DV")
        ),
        Step("softmax", lambda softmax, x: softmax(x)),
    )
)
LESSON = Lesson(
    "From scalars to tensors",
    "How do you run a million neurons at once?",
    exercises=[LINEAR, SOFTMAX, CROSS_ENTROPY],
    pieces={"one layer": [LINEAR], "softmax, loss": [SOFTMAX, CROSS_ENTROPY]},
    trace=TRACE,
)
