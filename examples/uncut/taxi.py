"""Gymnasium's Taxi, with rooms from the passenger's state."""


def room(state, info):
    passenger, destination = divmod(state % 20, 4)
    return "aboard" if passenger == 4 else "delivered" if passenger == destination else "waiting"
