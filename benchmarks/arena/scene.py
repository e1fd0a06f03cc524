"""The room, as MuJoCo's XML."""

import numpy as np

from benchmarks.arena.cameras import RENDER_FOCAL, RENDER_H, RENDER_W
from benchmarks.arena.driving import FLOOR


def words(values):
    return " ".join(f"{v:.5f}" for v in np.ravel(values))


def scene_xml(rng, cameras, obstacles, count, dark, paint):
    fovy = np.degrees(2 * np.arctan(RENDER_H / 2 / RENDER_FOCAL))
    parts = [
        f'<camera name="c{i}" pos="{words(c)}" xyaxes="{words([r[0], -r[1]])}" fovy="{fovy}"/>'
        for i, (c, r) in enumerate(cameras)
    ]
    parts += [
        f'<geom type="box" pos="{x} {y} {h}" size="{a} {b} {h}" rgba=".62 .48 .3 1"/>' for x, y, a, b, h in obstacles
    ]
    for _ in range(26):  # clutter around the floor, some of it in the vehicle's colour
        angle = rng.uniform(0, 2 * np.pi)
        ray = np.array([np.cos(angle), np.sin(angle)])
        spot = FLOOR / 2 + ray * min((FLOOR / 2 + rng.uniform(0.7, 1.3)) / np.abs(ray))
        size = rng.uniform(0.06, 0.3, 3)
        colour = paint if rng.random() < 0.25 else rng.uniform(0.1, 0.8, 3)
        parts.append(
            f'<geom type="box" pos="{words([*spot, size[2]])}" size="{words(size)}" rgba="{words(colour)} 1"/>'
        )
    for k in range(count):
        wheels = "".join(
            f'<geom type="box" pos="{x} {y} .032" size=".032 .013 .032" rgba=".04 .04 .04 1"/>'
            for x in (-0.095, 0.095)
            for y in (-0.062, 0.062)
        )
        lamps = "".join(
            f'<geom type="box" pos=".15 {y} .07" size=".004 .012 .009" material="lamp"/>' for y in (-0.042, 0.042)
        )
        parts.append(
            f'<body name="v{k}" mocap="true"><geom type="box" pos="0 0 .07" size=".15 .064 .024" rgba="{words(paint)} 1"/>'
            f'<geom type="box" pos=".02 0 .115" size=".055 .056 .022" rgba="{words(paint * 0.9)} 1"/>'
            f'<geom type="box" pos=".02 0 .116" size=".056 .057 .011" rgba=".1 .13 .17 1"/>{wheels}{lamps}'
            f'<geom type="box" pos="-.005 .01 .001" size=".16 .085 .001" rgba="0 0 0 .45"/>'
            + ('<geom type="ellipsoid" pos=".45 0 .002" size=".28 .13 .001" material="beam"/>' if dark else "")
            + "</body>"
        )
    parts.append(
        '<body name="walker" mocap="true"><geom type="box" pos="0 0 .42" size=".12 .17 .42" rgba=".15 .2 .35 1"/>'
        '<geom type="box" pos="0 0 1.2" size=".13 .23 .36" rgba=".75 .3 .15 1"/></body>'
    )
    walls = "".join(
        f'<geom type="box" pos="{p} 1.5" size="{s} 1.5" rgba=".72 .72 .68 1"/>'
        for p, s in (("2.5 -2", "5 .05"), ("2.5 9", "5 .05"), ("-2 3.5", ".05 6"), ("7 3.5", ".05 6"))
    )
    ambient, diffuse = (0.055, 0.09) if dark else (0.4, 0.55)
    return f"""<mujoco><visual><global offwidth="{RENDER_W}" offheight="{RENDER_H}"/><quality offsamples="0" shadowsize="0"/>
      <headlight ambient="{words([ambient] * 3)}" diffuse="0 0 0" specular="0 0 0"/><map znear=".005"/></visual>
      <asset><material name="lamp" emission="1" rgba="1 1 .9 1"/><material name="beam" emission=".5" rgba="1 1 .85 .22"/></asset>
      <worldbody><light directional="true" dir="-.3 .45 -1" diffuse="{words([diffuse] * 3)}" specular="0 0 0" castshadow="false"/>
      <geom type="box" pos="2.5 3.5 -.05" size="5 6 .05" rgba=".42 .43 .45 1"/>{floor_marks(rng)}{walls}{"".join(parts)}</worldbody></mujoco>"""


def floor_marks(rng):
    marks = [
        f'<geom type="box" pos="{p} .0003" size="{s} .0003" rgba=".85 .75 .15 1"/>'
        for p, s in (("2.5 0", "2.5 .025"), ("2.5 7", "2.5 .025"), ("0 3.5", ".025 3.5"), ("5 3.5", ".025 3.5"))
    ]
    for k in range(14):
        spot, size, grey = rng.uniform(0.4, FLOOR - 0.4), rng.uniform(0.05, 0.45, 2), rng.uniform(0.25, 0.6)
        marks.append(
            f'<geom type="box" pos="{words(spot)} 0" size="{words(size)} {1e-4 + 4e-5 * k}" euler="0 0 {rng.uniform(0, 90)}" rgba="{grey} {grey} {grey} 1"/>'
        )
    return "".join(marks)
