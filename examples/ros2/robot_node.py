"""A ROS 2 node that drives a robot with an export. UNTRIED: it has never been run, since the tests have no ROS 2.

Put it beside robot.onnx and roomwise_pilot/, start it with `python robot_node.py`, and send a goal:

    ros2 topic pub --once /go_to std_msgs/msg/String "{data: dock}"

It needs the transform from `map` to `base_link`, `/odom`, and `/obstacles` from your own tracker: a MarkerArray in the
map frame with all that is in sight, as a CYLINDER for each person, a CUBE for each vehicle, and POINTS for what stands
and is not on the map. Markers carry no velocity, so they are passed as standing. The shield does not mind, but the
policy then cannot foresee where people go: pass your tracker's velocities instead.
"""

import math

import rclpy
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.time import Time
from roomwise_pilot import Robot
from std_msgs.msg import String
from tf2_ros import Buffer, TransformException, TransformListener
from visualization_msgs.msg import Marker, MarkerArray

STALE = 0.1
"""Data older than this many seconds stops the robot. `control.latency` must cover it, besides the drive's own delay."""


def yaw_of(q):
    return math.atan2(2 * (q.w * q.z + q.x * q.y), 1 - 2 * (q.y * q.y + q.z * q.z))


class RobotNode(Node):
    def __init__(self):
        super().__init__("roomwise_robot")
        self.robot, self.latest, self.transforms = Robot("robot.onnx"), {}, Buffer()
        self.listener = TransformListener(self.transforms, self)
        self.wheels = self.create_publisher(Twist, "cmd_vel", 1)
        self.status = self.create_publisher(String, "status", 1)
        self.create_subscription(String, "go_to", self.go_to, 1)
        self.create_subscription(Odometry, "odom", lambda message: self.keep("odom", message), 1)
        self.create_subscription(MarkerArray, "obstacles", lambda message: self.keep("obstacles", message), 1)
        self.create_timer(self.robot.period, self.tick)

    def go_to(self, message):
        try:
            self.robot.go_to(message.data)
        except ValueError as error:
            self.get_logger().error(str(error))

    def keep(self, topic, message):
        self.latest[topic] = message, self.get_clock().now()

    def fresh(self, message, time):
        if (self.get_clock().now() - time).nanoseconds > STALE * 1e9:
            raise TimeoutError
        return message

    def sense(self):
        found = self.transforms.lookup_transform("map", "base_link", Time())
        at = self.fresh(found.transform, Time.from_msg(found.header.stamp))
        twist, markers = self.fresh(*self.latest["odom"]).twist.twist, self.fresh(*self.latest["obstacles"]).markers
        shapes = [(m.type, m.pose.position, yaw_of(m.pose.orientation), m.scale) for m in markers]
        return {
            "pose": (at.translation.x, at.translation.y, yaw_of(at.rotation)),
            "velocity": (twist.linear.x, twist.angular.z),
            "people": [(p.x, p.y, 0, 0, size.x / 2) for kind, p, _, size in shapes if kind == Marker.CYLINDER],
            "vehicles": [(p.x, p.y, 0, 0, yaw, size.x, size.y) for kind, p, yaw, size in shapes if kind == Marker.CUBE],
            "points": [(p.x, p.y) for marker in markers if marker.type == Marker.POINTS for p in marker.points],
        }

    def tick(self):
        try:
            sensed = self.sense()
        except (KeyError, TimeoutError, TransformException):
            sensed = {"pose": (math.nan,) * 3, "velocity": (0, 0)}  # a stop, of which the shield then knows
        command, twist = self.robot.step(**sensed), Twist()
        twist.linear.x, twist.angular.z = command
        self.wheels.publish(twist)
        self.status.publish(String(data=self.robot.status))


if __name__ == "__main__":
    rclpy.init()
    rclpy.spin(RobotNode())
