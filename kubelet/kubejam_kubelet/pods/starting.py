"""What comes before each run of a container: the image pull, the environment and the start delay."""

from kubejam_kubelet.behaviour.rule import Behaviour
from kubejam_kubelet.events import NORMAL, WARNING
from kubejam_kubelet.pods.spec import Role
from kubejam_kubelet.pods.state import ContainerState
from kubejam_kubelet.pods.volumes import first_problem
from kubejam_wire.kube.ratelimit import Backoff

_PULL_BACKOFF = Backoff(10, 300)
_NEXT_SYNC = 1.0
_RETRY_AFTER = 10.0


async def prepare(container: ContainerState) -> Behaviour:
    """Return the container's behaviour once nothing keeps it from starting."""
    pod = container.pod
    name = container.spec.name
    clock = pod.context.clock
    waiting = container.waiting
    while True:
        await _pull_image(container)
        environment = [use for use in pod.spec.uses if use.container == name]
        problem = await first_problem(pod.context.objects, environment) or pod.spec.annotation_error
        if problem is None:
            break
        container.record(WARNING, "Failed", f"Error: {problem}")
        container.wait("CreateContainerConfigError", problem)
        await clock.sleep(_RETRY_AFTER)
    behaviour = behaviour_of(container)
    if behaviour.start_after:
        if container.run or container.waiting != waiting:
            container.wait("ContainerCreating")
        await clock.sleep(behaviour.start_after)
    container.record(NORMAL, "Created", f"Created container: {name}")
    container.record(NORMAL, "Started", f"Started container {name}")
    return behaviour


def behaviour_of(container: ContainerState) -> Behaviour:
    pod = container.pod
    annotated = pod.spec.annotated if container.spec.role is Role.REGULAR else None
    return pod.context.rules.behaviour(container.target, annotated)


async def _pull_image(container: ContainerState) -> None:
    """A node has every image, unless a rule says otherwise. The rules are asked again at each attempt."""
    image = container.spec.image
    policy = container.spec.pull_policy
    failures = 0
    while error := behaviour_of(container).image_pull_error:
        if policy == "Never":
            await _miss_image(container)
        else:
            await _fail_pull(container, error, _PULL_BACKOFF.delay(failures))
        failures += 1
    if policy == "Always" or (failures and policy != "Never"):
        container.record(NORMAL, "Pulling", f'Pulling image "{image}"')
        message = f'Successfully pulled image "{image}" in 0s (0s including waiting). Image size: 0 bytes.'
    else:
        message = f'Container image "{image}" already present on machine'
    container.record(NORMAL, "Pulled", message)


async def _fail_pull(container: ContainerState, error: str, backoff: float) -> None:
    image = container.spec.image
    clock = container.pod.context.clock
    container.record(NORMAL, "Pulling", f'Pulling image "{image}"')
    container.record(WARNING, "Failed", f'Failed to pull image "{image}": {error}')
    container.record(WARNING, "Failed", "Error: ErrImagePull")
    container.wait("ErrImagePull", error)
    await clock.sleep(_NEXT_SYNC)
    message = f'Back-off pulling image "{image}"'
    container.record(NORMAL, "BackOff", message)
    container.record(WARNING, "Failed", "Error: ImagePullBackOff")
    container.wait("ImagePullBackOff", f"{message}: ErrImagePull: {error}")
    await clock.sleep(backoff - _NEXT_SYNC)


async def _miss_image(container: ContainerState) -> None:
    message = f'Container image "{container.spec.image}" is not present with pull policy of Never'
    container.record(WARNING, "ErrImageNeverPull", message)
    container.record(WARNING, "Failed", "Error: ErrImageNeverPull")
    container.wait("ErrImageNeverPull", message)
    await container.pod.context.clock.sleep(_RETRY_AFTER)
