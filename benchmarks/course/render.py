"""Draws a room with OpenGL, through moderngl. Without a GPU, Mesa's llvmpipe does it (apt install libegl1)."""

import itertools

import cv2
import moderngl
import numpy as np
from world import Box, Room, turn

from edge_depth import Intrinsics

SUPERSAMPLE = 2
SHADOW_SPAN_M, SHADOW_SIDE = 12.0, 512
_CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
_FACES = (1, 3, 2, 0), (4, 6, 7, 5), (4, 5, 1, 0), (2, 3, 7, 6), (2, 6, 4, 0), (1, 5, 7, 3)

VERTEX = """#version 330
uniform mat4 view; uniform vec4 lens; uniform float mirror, level;
in vec3 place, normal, colour; in vec2 uv; in float contrast;
out vec3 world; out vec2 pattern; out float z; flat out vec3 facing, paint; flat out float strength;
void main() {
    world = place; pattern = uv; facing = normal; paint = colour; strength = contrast;
    vec4 p = view * vec4(place.xy, level + (place.z - level) * mirror, 1);
    z = p.z;
    gl_ClipDistance[0] = mirror < 0 ? place.z - level : 1;
    gl_Position = vec4(lens.xy * p.xy + lens.zw * p.z, p.z - 0.04, p.z);
}"""
FRAGMENT = """#version 330
uniform sampler2D noise, shadows, reflection; uniform vec3 lamp, eye; uniform vec2 joints, size;
uniform float gloss, chequer; uniform mat2 floor_turn;
in vec3 world; in vec2 pattern; in float z; flat in vec3 facing, paint; flat in float strength;
out vec4 result;
void main() {
#if defined(DEPTH)
    result = vec4(z);
#else
    vec3 to_lamp = lamp - world;
    float far = length(to_lamp);
    vec3 colour = paint * (1 + strength * 8 * (texture(noise, pattern, -1.0).r - 0.5));
    colour *= 0.6 + 0.1 * facing.z + 0.08 * facing.y + max(dot(facing, to_lamp), 0) / far * 2.5 / (2 + far);
#if defined(FLOOR)
    if (joints.x > 0) {
        vec2 p = floor_turn * world.xy, blur = fwidth(p) + 1e-5;
        vec2 line = clamp((0.003 - abs(fract(p / joints) - 0.5) * joints) / blur + 0.5, vec2(0), min(0.006 / blur, 1));
        vec2 tile = floor(p / joints + 0.5);
        float tone = 1 + 0.4 * strength * (fract(tile.x * 0.37 + tile.y * tile.y * 0.61) - 0.5);
        tone += chequer * (mod(tile.x + tile.y, 2.0) - 0.5);
        colour *= mix(1, tone * (1 - 0.5 * max(line.x, line.y)), max(facing.z, 0));
    }
    colour *= texture(shadows, world.xy / SPAN + 0.5).r;
    if (gloss > 0 && facing.z > 0) {
        float grazing = 1 - normalize(eye - world).z;
        colour = mix(colour, texture(reflection, gl_FragCoord.xy / size).rgb, gloss * (0.2 + 0.8 * pow(grazing, 3)));
    }
#endif
    result = vec4(colour, 1);
#endif
}"""


class Renderer:
    """One camera in one room."""

    def __init__(self, room: Room, lens: Intrinsics) -> None:
        self.room, self.lens = room, lens
        self._random = np.random.default_rng([room.seed, 2])
        self._gl = gl = moderngl.create_standalone_context(backend="egl")
        gl.enable(moderngl.DEPTH_TEST | moderngl.CULL_FACE)
        gl.enable_direct(0x3000)  # GL_CLIP_DISTANCE0
        gl.front_face = "cw"
        self._programs = {
            kind: gl.program(VERTEX, FRAGMENT.replace("\n", f"\n#define {kind}\n#define SPAN {SHADOW_SPAN_M}\n", 1))
            for kind in ("SOLID", "FLOOR", "DEPTH")
        }
        large, small = (lens.width * SUPERSAMPLE, lens.height * SUPERSAMPLE), (lens.width // 3, lens.height // 3)
        self._colour, self._mirror, self._depth = (
            gl.framebuffer(gl.texture(size, channels, dtype=dtype), gl.depth_renderbuffer(size))
            for size, channels, dtype in ((large, 4, "f1"), (small, 4, "f1"), (lens.size, 1, "f4"))
        )
        noise = gl.texture((512, 512), 1, _pattern(self._random))
        noise.build_mipmaps()
        shadows = gl.texture((SHADOW_SIDE, SHADOW_SIDE), 1, _shadows(room))
        for unit, texture in enumerate([noise, shadows, self._mirror.color_attachments[0]]):
            texture.use(unit)
        self._grain = self._random.standard_normal((lens.height * 2, lens.width * 2, 3), np.float32)
        self._floors = {box.top: _mesh([box, *(room.mats if box.top == 0 else ())]) for box in room.floors}
        self._still = _mesh([room.ceiling, *(box for box in room.solids(0) if not box.speed_y)])
        self._set(noise=0, shadows=1, reflection=2, lamp=room.lamp, joints=room.joints_m, gloss=room.gloss, size=large)
        self._set(floor_turn=tuple(turn(room.floor_yaw).ravel()), chequer=room.chequer)
        scale = 2 / np.array(lens.size)
        self._set(lens=(*scale * (lens.fx, lens.fy), *scale * (lens.cx + 0.5, lens.cy + 0.5) - 1))

    def close(self) -> None:
        self._gl.release()

    def picture(self, pose: np.ndarray, time_s: float) -> np.ndarray:
        """uint8 BGR from a 4x4 optical pose, with a sensor's noise."""
        solids = self._look(pose, time_s)
        self._colour.clear()
        self._draw(self._colour, 1, SOLID=solids)
        for level, floors in self._floors.items():
            if self.room.gloss:
                self._set(level=float(level))
                self._mirror.clear()
                self._draw(self._mirror, -1, SOLID=solids)
            self._draw(self._colour, 1, FLOOR=floors)
        width, height = self.lens.size
        large = np.frombuffer(self._colour.read(components=4), np.uint8).reshape(height * SUPERSAMPLE, -1, 4)
        bgr = cv2.cvtColor(cv2.resize(large, (width, height), interpolation=cv2.INTER_AREA), cv2.COLOR_RGBA2BGR)
        top, left = self._random.integers((height, width))
        grain = self._grain[top : top + height, left : left + width]
        return cv2.addWeighted(bgr, self.room.light, grain, 2.0, 0, dtype=cv2.CV_8U)

    def depth(self, pose: np.ndarray, time_s: float) -> np.ndarray:
        """float32 metres along the optical axis."""
        self._depth.clear()
        self._draw(self._depth, 1, DEPTH=np.vstack([self._look(pose, time_s), *self._floors.values()]))
        return np.frombuffer(self._depth.read(components=1, dtype="f4"), np.float32).reshape(self.lens.size[::-1])

    def _look(self, pose: np.ndarray, time_s: float) -> np.ndarray:
        self._set(view=tuple(np.linalg.inv(pose).T.ravel()), eye=tuple(pose[:3, 3]))
        moving = [box for box in self.room.solids(time_s) if box.speed_y]
        return np.vstack([_mesh(moving), self._still]) if moving else self._still

    def _set(self, **uniforms: object) -> None:
        for program, (name, value) in itertools.product(self._programs.values(), uniforms.items()):
            if program.get(name, None) is not None:
                program[name].value = value

    def _draw(self, target: moderngl.Framebuffer, mirror: int, **meshes: np.ndarray) -> None:
        target.use()
        self._set(mirror=mirror)
        self._gl.cull_face = "back" if mirror > 0 else "front"
        for kind, mesh in meshes.items():
            vertices = self._gl.buffer(mesh)
            layout = vertices, "3f 3f 3f 2f 1f", "place", "normal", "colour", "uv", "contrast"
            triangles = self._gl.vertex_array(self._programs[kind], [layout], skip_errors=True)
            triangles.render()
            triangles.release()
            vertices.release()


def _mesh(boxes: list[Box]) -> np.ndarray:
    rows = []
    for box in boxes:
        rotation = np.eye(3)
        rotation[:2, :2] = turn(box.yaw)
        corners = _CORNERS * (box.length, box.width, box.top - box.bottom)
        places = corners @ rotation.T + (box.x, box.y, (box.top + box.bottom) / 2)
        for number, face in enumerate(_FACES):
            normal = rotation[:, number // 2] * (1 if number % 2 else -1)
            uvs = np.delete(corners, number // 2, axis=1) / box.surface.grain_m + box.length
            for corner in (face[index] for index in (0, 1, 2, 0, 2, 3)):
                rows.append([*places[corner], *normal, *box.surface.colour, *uvs[corner], box.surface.contrast])
    return np.array(rows, np.float32)


def _pattern(random: np.random.Generator) -> np.ndarray:
    """Noise with detail at every scale, which repeats without a seam."""
    frequency = np.hypot(np.fft.fftfreq(512)[:, None], np.fft.rfftfreq(512)) + 0.01
    pattern = np.fft.irfft2(np.fft.rfft2(random.standard_normal((512, 512))) / frequency**1.2)
    return (128 + 32 * (pattern - pattern.mean()) / pattern.std()).clip(0, 255).astype(np.uint8)


def _shadows(room: Room) -> np.ndarray:
    """How much of the light reaches each part of the floor."""
    covered, lamp = np.zeros((SHADOW_SIDE, SHADOW_SIDE), np.float32), np.array(room.lamp)
    for box in room.solids(0):
        if not box.speed_y:
            foot = _CORNERS[::2, :2] * (box.length, box.width) @ turn(box.yaw).T + (box.x, box.y)
            heights = np.clip([box.bottom, box.top], 0, 1.2)
            cast = np.vstack([lamp[:2] + (foot - lamp[:2]) * lamp[2] / (lamp[2] - z) for z in heights])
            outline = cv2.convexHull(((cast / SHADOW_SPAN_M + 0.5) * SHADOW_SIDE).astype(np.int32))
            cv2.fillConvexPoly(covered, outline, 1)
    return (255 * (1 - room.shadow * cv2.GaussianBlur(covered, (0, 0), 1.5))).astype(np.uint8)
