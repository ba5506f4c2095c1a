import pytest

from uplift import UpliftError
from uplift.program.reading import read_definition

MINIMAL = 'name = "p"\nid = "id"\nfeatures = ["a"]\ncontrol = "none"\n'


def read(tmp_path, text):
    (path := tmp_path / "p.toml").write_text(text)
    return read_definition(path)


def test_every_problem_is_reported_at_once_with_near_names(tmp_path):
    text = 'name = "p"\nid = "id"\nfeatures = ["a"]\ntimezone = "Asia/Tokio"\n'
    text += '[campaign]\nbuget = 5\nholdout = 2\n[arms.x]\ncots = 1\n[schedule]\ncron = "weekly"'
    with pytest.raises(UpliftError) as caught:
        read(tmp_path, text)
    for part in (
        "6 problems",
        "'control' is required",
        "'Asia/Tokyo'?",
        "'budget'?",
        "'cost'?",
        "cron",
    ):
        assert part in str(caught.value)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("", "at least one arm"),
        ('[arms.x]\n[schedule]\ncron = "0 6 * * 1"', "needs a timezone"),
        ('[history]\nsource = "t"\narm = "a"\noutcome = "y"', "no feature: 'a'"),
        ('[arms.x]\n[outcome]\nsource = "orders"', "needs time and window_days"),
        ("[arms.x]\ncost = nan", "finite"),
        ("[arms.x", "Cannot read"),
    ],
)
def test_a_program_that_contradicts_itself_is_refused(tmp_path, extra, message):
    with pytest.raises(UpliftError, match=message):
        read(tmp_path, MINIMAL + extra)


@pytest.mark.parametrize(
    ("control", "label"), [("false", "false"), ("0", "0"), ("1.0", "1"), ('" a "', "a")]
)
def test_a_control_is_spelled_as_postgres_spells_it(tmp_path, control, label):
    assert read(tmp_path, MINIMAL.replace('"none"', control) + "[arms.x]").control == label
