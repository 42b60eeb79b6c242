"""Rank tables as the platform writes them. A layout maps each server to its physical card ids."""
import itertools
import json


def current(layout, version="1.0"):
    ranks = itertools.count()
    servers = [
        {"server_id": server, "device": [{**_card(number, card), "rank_id": str(next(ranks))} for card in cards]}
        for number, (server, cards) in enumerate(layout.items())]
    return {"status": "completed", "version": version, "server_count": str(len(layout)), "server_list": servers}


def grouped(layout):
    instances = [
        {"pod_name": f"job-{number}", "server_id": server, "devices": [_card(number, card) for card in cards]}
        for number, (server, cards) in enumerate(layout.items())]
    group = {
        "group_name": "job", "device_count": str(sum(map(len, layout.values()))), "instance_count": str(len(layout)),
        "instance_list": instances}
    return {"status": "completed", "group_count": "1", "group_list": [group]}


def listed(layout):
    ranks = itertools.count()
    cards = [
        {"rank_id": next(ranks), "local_id": card, "device_id": card, "level_list": [
            {"net_layer": 1, "net_instance_id": "all"}, {"net_layer": 0, "net_instance_id": server}]}
        for server, ids in layout.items() for card in ids]
    return {"version": "2.0", "rank_count": len(cards), "rank_list": cards}


def saved(table, folder, name="table.json"):
    (folder / name).write_text(json.dumps(table))
    return folder / name


def _card(server_number, card):
    return {"device_id": str(card), "device_ip": f"127.1.{server_number}.{card + 1}"}
