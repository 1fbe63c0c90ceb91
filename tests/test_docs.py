import re

from nntrain.config.plugins import load_plugins
from nntrain.gradcheck import check_everything
from support import ROOT, write


def plugins_in(page):
    guide = (ROOT / page).read_text("utf-8")
    return load_plugins(
        [write("mine.py", "\n".join(re.findall(r"```python\n(.*?)```", guide, re.S)))]
    )


def test_the_attention_guide_passes_gradcheck():
    (check,) = check_everything(plugins_in("docs/attention.md"), only="one_head")
    assert check.status == "pass"


def test_the_readmes_layer_passes_gradcheck():
    (check,) = check_everything(plugins_in("README.md"), only="cube")
    assert check.status == "pass"


def test_the_layer_guide_runs_and_passes_gradcheck():
    plugins = plugins_in("docs/layers.md")
    statuses = {check.name: check.status for check in check_everything(plugins)}
    assert [statuses[name] for name in ("MySoftmax", "Softsign", "Quadratic", "LogCosh")] == [
        "pass"
    ] * 4


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
