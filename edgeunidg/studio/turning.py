"""Where a camera's crops must go when its picture is turned, so that each stays on what it shows."""

from typing import TYPE_CHECKING

from edgeunidg.config import CameraConfig
from edgeunidg.errors import UserError
from edgeunidg.streams.sources.crop import WHOLE
from edgeunidg.streams.sources.turning import turned_box
from edgeunidg.types import Box

if TYPE_CHECKING:
    from edgeunidg.studio.running import Running


def turned_crops(name: str | None, camera: CameraConfig, now: "Running", degrees: int) -> dict[str | None, Box]:
    """By region, in shares of the frame. They start from where they now are, as the camera may have been knocked."""
    crops = {id: region.crop for id, region in camera.all_regions().items() if region.crop and region.crop != WHOLE}
    boxes = {id: crop for id, crop in crops.items() if max(crop) <= 1}
    feed, status = now.feeds.get(name), now.monitor.cameras.get(name)
    if feed and status and (scene := status.latest):
        outlines = zip(feed.regions, feed.view.outlines(scene.frame.image), strict=True)
        boxes |= {region.name: outline.box for region, outline in outlines if region.name in crops}
    if boxes.keys() != crops.keys():
        raise UserError("Its crops are in pixels, so turning them needs a picture from the camera.", field="turn")
    return {id: _within_the_frame(turned_box(box, degrees)) for id, box in boxes.items()}


def _within_the_frame(box: Box) -> Box:
    x, y, width, height = box
    width, height = (round(min(side, 1), 6) for side in (width, height))
    return round(max(0, min(x, 1 - width)), 6), round(max(0, min(y, 1 - height)), 6), width, height
