"""The robot's world in words and units: what a certificate is about."""

import numpy as np

from rooms.robot.edits import EditedSite
from rooms.robot.settings import RobotSettings
from rooms.robot.site import Site


def site_conditions(site: Site, edited: EditedSite | None) -> dict[str, str]:
    settings, area = site.settings, site.frame.resolution**2
    drive, control, sensing, deadline = settings.robot, settings.control, settings.sensing, settings.deadline
    hiding = "walls and bodies hide what is behind them" if sensing.occlusion else "it sees through walls and bodies"
    rule = f"{deadline.seconds:g} s plus {deadline.factor:g} times the quickest path at the speed limit"
    stated = {
        "robot": f"a disc of radius {settings.robot_radius:g} m; {drive.speed:g} m/s forward only, speeding up at "
        f"{drive.acceleration:g} and braking at {drive.braking:g} m/s²; {drive.turn_rate:g} rad/s, "
        f"{drive.turn_acceleration:g} rad/s²",
        "control": f"a command every {control.period:g} s, which takes effect {control.latency * control.period:g} s "
        "later",
        "sensing": f"a range of {sensing.range:g} m; errors of at most {sensing.position_error:g} m and "
        f"{sensing.yaw_error:g} rad in its pose, and {sensing.obstacle_error:g} m and {sensing.velocity_error:g} m/s "
        f"in an obstacle's; {hiding}",
        "shield": f"on, against bodies of up to {settings.shield.obstacle_speed:g} m/s"
        if settings.shield.enabled
        else "OFF",
        **_traffic(settings),
        "arrival": f"when its centre comes within {settings.navigation.arrival_radius:g} m of the place, at any speed",
        "deadline": f"{deadline.limit:g} s" if deadline.limit else rule,
    }
    if settings.controller:
        arguments = "".join(f", {key} = {value!r}" for key, value in settings.controller_arguments.items())
        route = "the shortest route" if settings.controller_route == "shortest" else "the planner's route"
        stated["driven by"] = f"{settings.controller}{arguments}, which is shown {route}; no policy is learned"
    slowed = (site.floor.percent < 100) & ~site.blocked & ~site.keepout
    zones = [
        f"{np.count_nonzero(pixels) * area:,.1f} m² {what}"
        for pixels, what in ((site.keepout, "kept out of"), (slowed, "under a speed limit"))
        if pixels.any()
    ]
    if zones:
        stated["masks"] = f"{' and '.join(zones)}; they bind the robot alone"
    if edited:
        stated["edited site"] = (
            f"the robot keeps its old map. The site has {np.count_nonzero(edited.added) * area:,.2f} m² of new wall, "
            f"which it sees as points, and {np.count_nonzero(edited.removed) * area:,.2f} m² of its walls are gone. "
            "Shortest paths and deadlines are those of the edited site; predicted figures are those of the old one"
        )
    return stated


def _traffic(settings: RobotSettings) -> dict[str, str]:
    people, stated = settings.people, {"people": "none"}
    if settings.crowd:
        stated["people"] = (
            f"{settings.crowd:,}, as discs of radius {people.radius:g} m that walk at {people.slowest:g} to "
            f"{people.fastest:g} m/s (never over {people.top_speed:g}) between random spots and stand for up to "
            f"{people.pause:g} s; {100 * people.attentive:g}% steer round the robot"
            + ", and the others never notice it"
            * (people.attentive < 1)
        )
    for name, fleet in settings.vehicles.items():
        stated[f"vehicles {name}"] = (
            f"{fleet.count:,} of {fleet.length:g} x {fleet.width:g} m, at {fleet.speed:g} m/s on "
            f"{f'a loop of {len(fleet.route):,} stops' if fleet.route else 'the route graph'}, which "
            f"{'brake' if fleet.yields else 'do NOT brake'} for the robot"
        )
    if not settings.vehicles:
        stated["vehicles"] = "none that drive"
    if settings.hunt:
        stated["hunt"] = (
            "instead, people and vehicles ambush the robot at their top speeds, and sensors err all they may"
        )
    if settings.parked:
        spots = "; ".join("{:g},{:g}".format(*parked.xy) for parked in settings.parked)
        stated["parked vehicles"] = f"{len(settings.parked):,} that the map does not show, at {spots}"
    return stated
