"""What things are called in Dagster."""

import hashlib
import re

import dagster as dg

from media_assets.nodes.node import Node

FAILURES_CHECK = "failed_items"


def asset_key(name: str) -> dg.AssetKey:
    return dg.AssetKey(name.split("/"))


def name_of(key: dg.AssetKey) -> str:
    return "/".join(key.path)


def identifier(name: str) -> str:
    """Dagster's op, output and job names are ASCII words, some of which are reserved. Distinct sets stay distinct."""
    plain = re.sub(r"[^A-Za-z0-9_]", "_", name)
    return f"{plain}_set" if plain == name else f"{plain}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def increments_key(node: Node) -> dg.AssetKey:
    name = node.assets[0]  # Dagster names the companion's output after its key, and that must be ASCII
    return asset_key(f"{name if name.isascii() else identifier(name)}_increments")


def increments_job_name(node: Node) -> str:
    return f"{identifier(node.assets[0]).removesuffix('_set')}_increment"


def increments_partitions(node: Node) -> dg.DynamicPartitionsDefinition:
    return dg.DynamicPartitionsDefinition(name=f"{increments_job_name(node)}s")


def pool(node: Node) -> str:
    """It does nothing until the instance limits pools, which then gives each set one writer."""
    return identifier(node.assets[0])
