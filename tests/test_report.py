import base64
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from matplotlib.figure import Figure

from nntrain.report import plots
from support import PENGUINS, fit, write_rows


def page(cli, *sources):
    """The page's text, and its pictures by name."""
    cli("report", *sources, "--out", "r.html")
    html, tags = Path("r.html").read_text("utf-8"), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(html)
    assert not {"script", "link", "a"} & {tag for tag, _ in tags}
    pictures = {own["alt"]: own["src"] for tag, own in tags if tag == "img"}
    for uri in pictures.values():
        kind, content = re.fullmatch("data:image/(.*);base64,(.*)", uri).groups()
        assert kind == "png" or ElementTree.fromstring(base64.b64decode(content)).tag.endswith(
            "svg"
        )
    return html, pictures


def test_classes_with_hostile_names(cli):
    labels = ["<script>alert(1)</script>", '"$x^{$ \x1b']
    write_rows(
        "t.csv",
        "<b>a,c,y",
        [(n % 7, f"<img{n % 2}", labels[n % 3 == 0].replace('"', "'")) for n in range(90)],
    )
    fit("t.csv", {"target": "y"}, {"folds": 2}, out="run")
    html, pictures = page(cli, "run")
    assert pictures.keys() >= {
        "Loss",
        "Confusion",
        "ROC",
        "Precision and recall",
        "Calibration",
        "Column importance",
    }
    assert all(escaped in html for escaped in ("&lt;script&gt;", "&lt;b&gt;a", "&lt;img"))


def test_numbers_and_comparison(cli):
    for out in "ab":
        fit(PENGUINS, {"target": "body_mass_g"}, out=out)
    html, pictures = page(cli, "a", "b")
    assert pictures.keys() >= {"Predicted against actual", "Residuals", "Validation rmse"}
    assert "Comparison" in html


def test_image_mistakes_have_thumbnails_and_lost_data_is_no_obstacle(cli):
    x = np.random.default_rng(0).integers(255, size=(60, 6, 6, 3), dtype=np.uint8)
    np.savez("d.npz", x=x, y=np.arange(60) % 3)
    fit("d.npz", model=["flatten", "dense"], out="run")
    assert any(uri.startswith("data:image/png") for uri in page(cli, "run")[1].values())
    Path("d.npz").unlink()
    html, pictures = page(cli, "run")
    assert "Not scored" in html
    assert "Loss" in pictures


def test_a_member_that_stops_early_does_not_move_the_others_curve():
    history = [
        {"member": member, "epoch": epoch, "loss": loss}
        for member, epochs, loss in ((0, 2, 9.0), (1, 4, 1.0))
        for epoch in range(1, epochs + 1)
    ]
    plots.curves.__wrapped__(axes := Figure().subplots(), "Loss", {"run": (history, "loss")})
    assert [list(line.get_ydata()) for line in axes.lines] == [[9.0] * 2, [1.0] * 4]
