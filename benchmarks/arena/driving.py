"""Where the trucks go."""

import numpy as np

TRUTH_HZ = 100
FLOOR = np.array([5.0, 7.0])
# x, y, half length, half width, half height
OCCLUDERS = np.array(
    [[1.4, 2.2, 0.35, 0.2, 0.22], [3.6, 4.7, 0.2, 0.4, 0.25], [3.4, 1.7, 0.2, 0.2, 0.3], [1.3, 5.2, 0.25, 0.2, 0.18]]
)


def drive(rng, seconds, count, obstacles):
    """Bicycle-model vehicles chasing waypoints, with stops and reversing: (steps, count, [x, y, heading])."""

    def free_point():
        while True:
            point = rng.uniform(0.45, FLOOR - 0.45)
            if all(np.hypot(*(point - box[:2])) > 0.9 for box in obstacles):
                return point

    dt = 1 / TRUTH_HZ
    position = np.array([free_point() for _ in range(count)])
    goal = np.array([free_point() for _ in range(count)])
    heading, speed, steer = rng.uniform(-3, 3, count), np.zeros(count), np.zeros(count)
    wanted, until = np.zeros(count), np.zeros(count)
    poses = []
    for step in range(int((seconds + 1) * TRUTH_HZ)):
        for k in range(count):
            if step * dt >= until[k]:
                mode = rng.random()
                wanted[k] = 0.0 if mode < 0.1 else -0.4 if mode < 0.17 else rng.uniform(0.5, 1.7)
                until[k] = step * dt + (rng.uniform(1.5, 4) if wanted[k] > 0 else rng.uniform(0.5, 1.5))
            if np.hypot(*(goal[k] - position[k])) < 0.5 or rng.random() < 0.001:
                goal[k] = free_point()
            aim = (goal[k] - position[k]) / np.hypot(*(goal[k] - position[k]))
            others = [(b[:2], np.hypot(b[2], b[3])) for b in obstacles] + [
                (position[j], 0.17) for j in range(count) if j != k
            ]
            push = np.zeros(2)
            for centre, radius in others:
                away = position[k] - centre
                gap = np.hypot(*away)
                aim += away / gap * max(0.0, radius + 0.75 - gap) * 3
                push += away / gap * max(0.0, radius + 0.17 - gap)
            error = (np.arctan2(aim[1], aim[0]) - heading[k] + np.pi) % (2 * np.pi) - np.pi
            steer[k] += (np.clip(1.2 * error, -0.55, 0.55) - steer[k]) * 6 * dt
            speed[k] += np.clip(wanted[k] * (1 - 0.9 * abs(steer[k])) - speed[k], -0.8, 0.6) * 3.5 * dt
            heading[k] += speed[k] * np.tan(steer[k]) / 0.2 * dt
            position[k] += speed[k] * dt * np.array([np.cos(heading[k]), np.sin(heading[k])]) + 0.15 * push
            position[k] = np.clip(position[k], 0.1, FLOOR - 0.1)
        poses.append(np.column_stack([position, heading]))
    return np.array(poses)
