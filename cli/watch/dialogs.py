"""The questions that the view puts to a person before it acts."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Footer, Input, OptionList, Static

from fumehood.base.text import counted
from fumehood.session.approvals.asks import MAX_ANSWER

_CANCEL = Binding("escape,n", "dismiss", "cancel", key_display="n")


class Confirm(ModalScreen[bool]):
    """Enter is no yes, so that no stray key is. Nor is `y`, until the text's end has been shown."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "agree", "yes"), _CANCEL]

    def __init__(self, text: Text) -> None:
        super().__init__()
        self._box = VerticalScroll(Static(text), classes="dialog")

    def compose(self) -> ComposeResult:
        yield self._box
        yield Footer()

    def on_mount(self) -> None:
        for name in ("scroll_y", "virtual_size"):
            self.watch(self._box, name, self._on_move)

    def _on_move(self) -> None:
        self.call_after_refresh(self._count_the_rest)

    @property
    def _lines_unseen(self) -> int:
        return round(self._box.max_scroll_y - self._box.scroll_y)

    def _count_the_rest(self) -> None:
        rest = self._lines_unseen
        self._box.border_subtitle = f"{counted(rest, 'more line')}: y turns the page" if rest else ""

    def action_agree(self) -> None:
        if self._lines_unseen:
            self._box.scroll_page_down(animate=False)
        else:
            self.dismiss(True)


class Choose(ModalScreen[int]):
    """Each choice is a line, and all that is to be read before it is taken."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "take", "grant it"), _CANCEL]

    def __init__(self, title: Text, choices: Sequence[tuple[Text, Text]]) -> None:
        super().__init__()
        self._title, self._choices, self._shown = title, choices, 0

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog tall"):
            yield Static(self._title)
            yield OptionList(*(line for line, _ in self._choices), compact=True)
            yield VerticalScroll(Static(self._choices[0][1], id="meaning"))
        yield Footer()

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        self._shown = event.option_index
        self.query_one("#meaning", Static).update(self._choices[self._shown][1])

    def action_take(self) -> None:
        self.dismiss(self._shown)


class Reply(ModalScreen[str]):
    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "cancel")]

    def __init__(self, text: Text, prompt: str) -> None:
        super().__init__()
        self._text, self._prompt = text, prompt

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog tall"):
            yield VerticalScroll(Static(self._text))
            yield Static(Text(self._prompt, "bold"))
            yield Input(max_length=MAX_ANSWER)
        yield Footer()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.value.strip():
            self.dismiss(event.value.strip())
