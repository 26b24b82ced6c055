import io
import itertools

import numpy as np
import pytest
from PIL import Image

import rlnb


def line(ax, slope):
    ax.plot([0, 1], [0, slope])


def test_each_value_gets_its_own_picture_within_the_same_limits():
    axes = []

    def draw(ax, slope):
        axes.append(ax)
        ax.margins(0)
        line(ax, slope)

    slider = rlnb.slider(draw, "slope", [-2, 1, 5])
    assert [ax.get_ylim() for ax in axes] == [(-2, 5)] * 3
    assert slider.captions == ["slope = -2", "slope = 1", "slope = 5"]
    assert len(set(slider.frames)) == 3
    assert len({Image.open(io.BytesIO(x)).size for x in slider.frames}) == 1
    assert slider._repr_png_() == slider.frames[1]


def test_panels_keep_their_own_limits_and_an_image_stays_the_right_way_up():
    panels = []

    def draw(axes, size):
        panels.append(axes)
        axes[0].imshow(np.eye(size))
        axes[1].set_ylim(0, 10 * size)

    rlnb.slider(draw, "size", range(2, 4), panels=2)
    assert [[ax.get_ylim() for ax in axes] for axes in panels] == [[(2.5, -0.5), (0, 30)]] * 2


def test_it_starts_at_a_value_that_rounding_has_moved():
    slider = rlnb.slider(line, "γ", np.linspace(0, 1, 11)[2:5], start=0.3)
    assert slider.captions[slider.start] == "γ = 0.3"
    assert rlnb.slider(line, "n", [1.0, 2.0, 4.0], start=4).start == 2


def test_a_label_stays_text():
    page = rlnb.slider(line, '</script><b a="', [1, 2])._repr_html_()
    assert page.count("</script>") == 1
    assert "<b " not in page


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ((None, "a", [1, 2]), {}, "must be a function"),
        ((line, [1, 2], "a"), {}, "a label and then its values"),
        ((line, "a", [1]), {}, "from 2 to 200"),
        ((line, "a", itertools.count()), {}, "from 2 to 200"),
        ((line, "a", [1, 2]), {"start": 3}, "not one of the values: 1, 2"),
        ((line, "a", [1, 2]), {"panels": 9}, "room for 4"),
        ((lambda ax, value: None, "a", [1, 2]), {}, "not plt.plot"),
    ],
)
def test_a_mistake_is_named(arguments, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        rlnb.slider(*arguments, **options)
