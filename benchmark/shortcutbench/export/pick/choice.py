"""What `bench pick` answers, as a value, as JSON and as Markdown."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from shortcutbench.export.pick.candidates import Alternative
from shortcutbench.export.pick.trade_off import TradeOff, floored
from shortcutbench.markup import escape_markdown, markdown_table

if TYPE_CHECKING:
    from shortcutbench.analysis.verdict import Verdict


@dataclass(frozen=True, repr=False)
class Choice:
    """The model that validation chose."""

    _trade_off: TradeOff

    def __post_init__(self) -> None:
        self._trade_off.best()  # It refuses a minimum that no row reaches.

    @property
    def key(self) -> str:
        """Its trial's. It raises if the verdict is to keep a model that no trial holds."""
        self._trade_off.check_picks()
        return self._trade_off.best().record.info.key

    @property
    def step(self) -> int:
        self._trade_off.check_picks()
        return self._trade_off.best().selection.step

    @property
    def verdict(self) -> "Verdict | None":
        """The original model beside the best fix, if the sweep has both."""
        return self._trade_off.verdict

    @property
    def warnings(self) -> list[str]:
        return self._trade_off.warnings(self._trade_off.best())

    def json(self) -> dict[str, Any]:
        trade_off = self._trade_off
        own = self._fields(trade_off.chosen)
        return (dict.fromkeys(own) if trade_off.keeps_outside_model else own) | {
            "by": trade_off.metric,
            "average_metric": trade_off.average.name,
            "mix": trade_off.average.shares,
            "warnings": self.warnings,
            **({"verdict": self.verdict.json()} if self.verdict else {}),
            "front": [*map(self._fields, trade_off.front())],
        }

    def markdown(self) -> str:
        trade_off = self._trade_off
        if self.verdict and trade_off.keeps_outside_model:
            return self.verdict.markdown()
        listed = sorted({*trade_off.front(), trade_off.chosen}, key=trade_off.mean_average)
        rows = [
            {
                "Pick": "yes" if own is trade_off.chosen else "",
                "Trial": model.name,
                "Step": str(model.selection.step),
                "Seeds": str(len(own.models)),
                trade_off.metric: floored(trade_off.mean_score(own)),
                trade_off.average.name: floored(trade_off.mean_average(own)),
                "Key": model.record.info.key,
            }
            for own in listed
            for model in [trade_off.seed_of(own)]
        ]
        caption = (
            f"Picked: {trade_off}. Listed: what other values of --min-average would pick, with "
            "the means of its seeds."
        )
        verdict = [self.verdict.markdown()] if self.verdict else []
        return "\n\n".join([escape_markdown(caption), markdown_table(rows), *verdict])

    __repr__ = _repr_markdown_ = markdown

    def _fields(self, alternative: Alternative) -> dict[str, Any]:
        trade_off = self._trade_off
        model = trade_off.seed_of(alternative)
        return {
            "key": model.record.info.key,
            "trial": model.name,
            "step": model.selection.step,
            "worst_group_acc": model.validation.get("worst_group_acc"),
            trade_off.metric: trade_off.score(model),
            "average": trade_off.average(model),
            "seeds": len(alternative.models),
            "mean_score": trade_off.mean_score(alternative),
            "mean_average": trade_off.mean_average(alternative),
            **({"remixed": model.mixed.weights} if model.mixed else {}),
        }
