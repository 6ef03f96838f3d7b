"""The robot's side: numpy and onnxruntime alone. Copy it beside the export, and put your own robot in `main`.

python drive.py robot.onnx
"""

import sys

from roomwise_pilot import Pilot


def main(model: str) -> None:
    pilot = Pilot(model)
    position = (1.5, 2.0)
    people = [(12.0, 6.0), (20.0, 12.0)]
    forklift = pilot.tracker.covered(x=14.5, y=11.8, yaw=0.0, length=2.0, width=1.0)
    moves = 0
    while move := pilot.step(position, {"wanderer": people, "vehicle": forklift}):
        position = move.position  # a real robot drives there, and then reads its sensors
        moves += 1
    print(f"After {moves} moves, at {position[0]:.2f},{position[1]:.2f}: {pilot.status}")


if __name__ == "__main__":
    main(sys.argv[1])
