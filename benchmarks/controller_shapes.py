"""Draws pictures of shapes, and makes chats in which only the picture says which tool is right."""

import io
import math
import random

import numpy as np
from PIL import Image, ImageDraw

# Neither a tool's name nor a request says anything of a shape.
TOOLS = {
    "circle": ("open_ticket", "Open a ticket for the support desk"),
    "triangle": ("order_part", "Order a spare part from the warehouse"),
    "square": ("book_visit", "Book a visit by a technician"),
    "star": ("issue_refund", "Refund the customer's last payment"),
    "cross": ("send_manual", "Send the manual to the customer"),
}
REQUESTS = ("Please deal with this.", "Here is what I see.", "What now?", "This just came up.", "Take it from here.")
# Each outline's corners, as pairs of an angle in turns and a radius.
CROSS_ARM = ((-0.05, 1), (0.05, 1), (0.125, 0.437))
OUTLINES = {
    "circle": [(at / 48, 0.85) for at in range(48)],
    "triangle": [(at / 3, 1) for at in range(3)],
    "square": [(at / 4, 1) for at in range(4)],
    "star": [(at / 10, 0.42 if at % 2 else 1) for at in range(10)],
    "cross": [(arm / 4 + turn, radius) for arm in range(4) for turn, radius in CROSS_ARM],
}
MIN_CONTRAST = 50


def draw_picture(shape, draw):
    """A PNG or JPEG of the shape, at any size, place, angle and colour, on a noisy gradient with stray lines."""
    width, height = draw.randint(160, 320), draw.randint(160, 320)
    ends = np.array([_colour(draw), _colour(draw)], float)
    slope = np.linspace(0, 1, width)[None, :, None] if draw.random() < 0.5 else np.linspace(0, 1, height)[:, None, None]
    noise = np.random.default_rng(draw.getrandbits(32)).normal(0, draw.uniform(0, 12), (height, width, 3))
    image = Image.fromarray((ends[0] + slope * (ends[1] - ends[0]) + noise).clip(0, 255).astype(np.uint8))
    pen = ImageDraw.Draw(image)
    for _ in range(draw.randint(0, 4)):
        line = [(draw.uniform(0, width), draw.uniform(0, height)) for _ in range(2)]
        pen.line(line, _colour(draw), draw.randint(1, 3))
    size = draw.uniform(0.18, 0.42) * min(width, height)
    x, y, turn = draw.uniform(size, width - size), draw.uniform(size, height - size), draw.random()
    behind, colour = np.array(image.getpixel((x, y))), _colour(draw)
    while np.abs(behind - colour).mean() < MIN_CONTRAST:
        colour = _colour(draw)
    corners = [(math.tau * (angle + turn), size * radius) for angle, radius in OUTLINES[shape]]
    pen.polygon([(x + far * math.cos(angle), y + far * math.sin(angle)) for angle, far in corners], colour)
    image.save(file := io.BytesIO(), draw.choice(["PNG", "JPEG"]))
    return file.getvalue()


def _colour(draw):
    return tuple(draw.randrange(256) for _ in range(3))


def labelled_pictures(count, seed, shapes=tuple(TOOLS)):
    """Yield pairs of a row and the picture that belongs in it. Each shape comes equally often."""
    draw = random.Random(seed)
    for at in range(count):
        shape = shapes[at % len(shapes)]
        tools = [{"name": TOOLS[one][0], "description": TOOLS[one][1]} for one in draw.sample(shapes, len(shapes))]
        messages = [{"role": "user", "content": draw.choice(REQUESTS)}]
        yield {"messages": messages, "tools": tools, "target_tool": TOOLS[shape][0]}, draw_picture(shape, draw)
