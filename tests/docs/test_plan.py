from tools import diagrams


def test_the_state_diagrams_are_those_of_the_transition_tables():
    text = diagrams.PLAN.read_text()
    assert diagrams.redrawn(text) == text, "run `make diagrams`"
    assert "ambiguous --> resolved" in text
