"""Each thing that we use of Dagster, and that it does not mark public, still does what we need."""

import ast
import inspect
from pathlib import Path

import dagster as dg
import pytest

from media_assets.orchestration import unofficial

STARTED = dg.DagsterRunStatus.STARTED


@dg.asset(io_manager_key="mine")
def first():
    return 1


@dg.asset
def second(first): ...


@dg.job(executor_def=dg.in_process_executor)
def empty(): ...


RESOURCES = {"mine": dg.InMemoryIOManager(), "io_manager": dg.InMemoryIOManager()}


def test_everything_in_the_module_is_used_here():
    module, tests = ast.parse(inspect.getsource(unofficial)), Path(__file__).read_text()
    names = [each.name for each in module.body if isinstance(each, ast.FunctionDef | ast.ClassDef)]
    assert [name for name in names if f"unofficial.{name}" not in tests] == []


def test_definitions_are_loaded_through_get_repository_def_and_merged_by_their_fields():
    ours = unofficial.Definitions([first], resources=RESOURCES, metadata={"a": 1})
    defs = [ours, dg.Definitions.merge(ours)]
    executors = [each.resolve_implicit_global_asset_job_def().executor_def.name for each in defs]
    assert executors == ["in_process", "multi_or_in_process_executor"]
    assert dg.Definitions(**unofficial.settings_of(ours)).metadata["a"].value == 1


def test_a_late_job_sees_the_whole_location_and_may_substitute_assets():
    def make(graph, resources):
        substitute = dg.asset(lambda: 2, name="first", io_manager_key="mine")
        return unofficial.resolved(dg.define_asset_job("late", ["first"]), graph, resources, [substitute])

    late = unofficial.late_job("late", dg.AssetSelection.all(), make)
    defs = dg.Definitions([first, second], jobs=[late, late], resources=RESOURCES)
    assert defs.resolve_job_def("late").execute_in_process().output_for_node("first") == 2
    assert isinstance(late, unofficial.AssetJob)
    assert isinstance(dg.build_schedule_from_partitioned_job(late), unofficial.PartitionedSchedule)


def test_a_resource_and_a_sensor_find_the_locations_resources():
    gathering = unofficial.GatheringResource(lambda context: set(unofficial.resources_in(context)))
    gathering.prefix = "our_"
    keys = dg.asset(lambda context: context.resources.all, name="keys", required_resource_keys={"all"})
    defs = dg.Definitions([keys], resources={"all": gathering, "our_a": 1} | RESOURCES)
    assert "our_a" in dg.materialize([keys], resources=defs.resources).output_for_node("keys")
    assert "our_a" in unofficial.resources_in(dg.build_sensor_context(definitions=defs))


def test_what_assets_tell_of_themselves():
    spec, source = dg.AssetSpec("first").with_io_manager_key("mine"), first.to_source_asset()
    assert {unofficial.io_manager_key(each, first.key) for each in (first, spec, source)} == {"mine"}
    assert unofficial.is_materializable(first) and not unofficial.is_materializable(dg.AssetsDefinition(specs=[spec]))


def test_an_asset_is_made_by_hand_and_hands_contexts_to_a_manager():
    @dg.op(required_resource_keys={"mine"})
    def both(context):
        asked = unofficial.input_context(context, "a", first.key, {"at": 1})
        given = unofficial.output_context(context, "a", first.key)
        return asked.definition_metadata, asked.resources.mine is given.resources.mine, given.asset_key

    spec = dg.AssetSpec("a")
    asset = unofficial.assets_by_hand(node_def=both, specs=[spec], keys_by_output_name={"result": spec.key})
    assert [each.key for each in unofficial.specs_of(asset)] == [spec.key]
    assert dg.materialize([asset], resources=RESOURCES).output_for_node("both") == ({"at": 1}, True, first.key)


def test_a_resource_is_made_again_from_its_function_and_schema():
    original = dg.resource({"n": dg.Field(int, default_value=2)})(lambda context: context.resource_config["n"])
    with dg.build_resources({"again": dg.ResourceDefinition(*unofficial.function_and_schema(original))}) as built:
        assert built.again == 2


def test_what_a_run_and_its_instance_tell(instance):
    @dg.asset
    def looking(context):
        return unofficial.assets_in_run(step := context.op_execution_context), unofficial.is_throwaway(step)

    result = dg.materialize([looking, first], resources=RESOURCES, instance=instance)
    assert result.output_for_node("looking") == ({looking.key, first.key}, False)
    assert list(unofficial.latest_materializations(instance, [first.key, second.key])) == [first.key]
    assert len(unofficial.events_of(instance, result.run_id, dg.DagsterEventType.STEP_START)) == 2
    assert unofficial.is_one_process(instance, result.dagster_run) and not unofficial.is_shared(instance)


def test_runs_are_found_tagged_told_and_failed(instance):
    run = instance.create_run_for_job(empty, status=STARTED)
    unofficial.tag_run(instance, run.run_id, {"a": "1"})
    unofficial.tell_run(instance, run, "Hello.")
    assert unofficial.events_of(instance, run.run_id, limit=1)[0].message == "Hello."
    unofficial.fail_run(instance, run, "Gone.")
    assert [each.is_failure for each in unofficial.runs_with(instance, tags={"a": "1"})] == [True]


def test_slots_are_listed_and_freed(lasting):
    lasting.event_log_storage.set_concurrency_slots("pool", 1)
    for run in "ab":
        lasting.event_log_storage.claim_concurrency_slot("pool", run, "step")
    assert unofficial.pool_slots(lasting, ["pool", "other"]) == {"pool": unofficial.PoolSlots({"a"}, {"b"})}
    unofficial.free_slots(lasting, "a")
    assert unofficial.pool_slots(lasting, ["pool"])["pool"].holding == {"b"}


def test_a_sensor_tells_its_cursor_while_it_is_on(lasting):
    from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteInstigatorOrigin, RemoteRepositoryOrigin
    from dagster._core.scheduler import instigation

    origin = RemoteInstigatorOrigin(RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("here"), "all"), "mine")
    status, data = instigation.InstigatorStatus, instigation.SensorInstigatorData(10.0, cursor="at")
    state = instigation.InstigatorState(origin, instigation.InstigatorType.SENSOR, status.DECLARED_IN_CODE, data)
    lasting.add_instigator_state(state)
    assert [unofficial.running_sensors_cursor(lasting, "mine", since) for since in (5, 15)] == ["at", None]
    lasting.update_instigator_state(state.with_status(status.STOPPED))
    assert unofficial.running_sensors_cursor(lasting, "mine", 5) is None


class Api(dg.ConfigurableResource):
    tries: int


@pytest.mark.parametrize("make", [Api, Api.configure_at_launch])
def test_a_configurable_resource_tells_its_class_and_settings(make):
    kind, settings = unofficial.configurable(resource := make(tries=dg.EnvVar.int("TRIES")))
    assert (kind, unofficial.variable_name(settings["tries"])) == (Api, "TRIES")
    assert unofficial.default_config(resource) == {"tries": {"env": "TRIES"}}
    assert unofficial.configurable(first) is None
