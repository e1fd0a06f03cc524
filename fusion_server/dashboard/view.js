// A canvas that is drawn on in metres, with y up.

export class View {
  constructor(canvas) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
  }

  /** Clear the canvas, and centre the box [x min, y min, x max, y max] in it with `padding` pixels around. */
  begin([left, bottom, right, top], padding, background) {
    const { canvas, context } = this;
    const ratio = window.devicePixelRatio;
    this.width = canvas.clientWidth;
    this.height = canvas.clientHeight;
    const size = [Math.round(this.width * ratio), Math.round(this.height * ratio)];
    if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
    context.setTransform(ratio, 0, 0, ratio, 0, 0);
    context.lineJoin = context.lineCap = "round";
    context.fillStyle = background;
    context.fillRect(0, 0, this.width, this.height);
    const fit = Math.min((this.width - 2 * padding) / (right - left), (this.height - 2 * padding) / (top - bottom));
    this.scale = Math.max(fit, 1e-3);
    this.centre = [(left + right) / 2, (bottom + top) / 2];
  }

  pixel(x, y) {
    return [this.width / 2 + (x - this.centre[0]) * this.scale, this.height / 2 - (y - this.centre[1]) * this.scale];
  }

  /** Stroke and fill the current path. */
  paint({ stroke, fill, width = 1, alpha = 1, fillAlpha = alpha, dash = [] }) {
    const { context } = this;
    if (fill) {
      Object.assign(context, { fillStyle: fill, globalAlpha: fillAlpha });
      context.fill();
    }
    if (stroke) {
      Object.assign(context, { strokeStyle: stroke, globalAlpha: alpha, lineWidth: width });
      context.setLineDash(dash);
      context.stroke();
    }
    context.globalAlpha = 1;
  }

  path(points, style, closed = false) {
    this.context.beginPath();
    for (const [x, y] of points) this.context.lineTo(...this.pixel(x, y));
    if (closed) this.context.closePath();
    this.paint(style);
  }

  /** A closed outline, given in metres ahead of and beside (x, y). */
  shape(x, y, heading, outline, style) {
    const [cos, sin] = [Math.cos(heading), Math.sin(heading)];
    this.path(outline.map(([a, b]) => [x + a * cos - b * sin, y + a * sin + b * cos]), style, true);
  }

  ellipse({ x, y, long, short = long, angle = 0 }, style) {
    this.context.beginPath();
    this.context.ellipse(...this.pixel(x, y), long * this.scale, short * this.scale, -angle, 0, 2 * Math.PI);
    this.paint(style);
  }

  text(words, [u, v], colour, { align = "left", weight = 400, size = 11 } = {}) {
    const font = `${weight} ${size}px Inter, system-ui, sans-serif`;
    Object.assign(this.context, { font, fillStyle: colour, textAlign: align, textBaseline: "middle" });
    this.context.fillText(words, u, v);
  }

  /** A round length in metres that spans at least `pixels`. */
  roundLength(pixels) {
    const least = pixels / this.scale;
    const power = 10 ** Math.floor(Math.log10(least));
    return [1, 2, 5, 10].map((factor) => factor * power).find((length) => length >= least);
  }

  scaleBar(colour) {
    const length = this.roundLength(40);
    const [u, v] = [14, this.height - 14];
    this.context.beginPath();
    for (const [du, dv] of [[0, -4], [0, 0], [length * this.scale, 0], [length * this.scale, -4]]) {
      this.context.lineTo(u + du, v + dv);
    }
    this.paint({ stroke: colour });
    const words = length < 1 ? `${+(length * 100).toPrecision(1)} cm` : `${length} m`;
    this.text(words, [u + length * this.scale + 8, v - 2], colour);
  }
}
