"""A part of each frame."""

from edgeunidg.errors import UserError
from edgeunidg.types import Box, Pixels


class Crop:
    """In shares of the frame or in pixels of the first, so that it shows the same scene at any resolution."""

    def __init__(self, box: Box | None, region: str | None = None) -> None:
        self.box, self._region = box, region
        self.shares: Box = box or (0, 0, 1, 1)
        """The box in shares of the frame. For one in pixels, that is known only once a frame has been cut."""
        self._in_pixels = max(self.shares) > 1

    def __str__(self) -> str:
        return ",".join(f"{number:g}" for number in self.box or (0, 0, 1, 1))

    def __call__(self, image: Pixels) -> Pixels:
        """A view of the image."""
        height, width = image.shape[:2]
        x, y, w, h = self.shares
        if self._in_pixels:
            if x + w > width or y + h > height:
                raise UserError(
                    f"The crop{f' of {self._region}' * bool(self._region)} reaches outside the frame, which is "
                    f"{width} x {height}. Its numbers are left,top,width,height."
                )
            x, y, w, h = self.shares = (x / width, y / height, w / width, h / height)
            self._in_pixels = False
        left, top = min(round(x * width), width - 1), min(round(y * height), height - 1)
        return image[top : max(round((y + h) * height), top + 1), left : max(round((x + w) * width), left + 1)]
