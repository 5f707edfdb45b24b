// Zoom and pan of an SVG by wheel, drag and pinch. `onTap` gets the element of a tap or a click.
class Viewer {
  constructor(svg, onTap) {
    this.svg = svg;
    this.pointers = new Map();
    this.fit([1, 1]);
    svg.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY / 400), this.inImage(event));
    }, { passive: false });
    svg.addEventListener("pointerdown", (event) => {
      this.pointers.set(event.pointerId, event);
      [this.pressed, this.travel] = [event.target, 0];
      svg.setPointerCapture(event.pointerId);
    });
    svg.addEventListener("pointermove", (event) => this.moved(event));
    svg.addEventListener("pointercancel", (event) => this.pointers.delete(event.pointerId));
    svg.addEventListener("pointerup", (event) => {
      if (this.pointers.delete(event.pointerId) && this.travel < 6) onTap(this.pressed);
    });
  }

  fit(size = this.size) {
    this.size = size;
    this.show(0, 0, size[0]);
  }

  show(x, y, width) {
    const height = width * this.size[1] / this.size[0];
    // Half of the view at least stays on the image.
    const within = (start, length, side) => Math.min(Math.max(start, -length / 2), side - length / 2);
    this.box = [within(x, width, this.size[0]), within(y, height, this.size[1]), width, height];
    this.svg.setAttribute("viewBox", this.box.join(" "));
  }

  zoom(factor, centre) {
    const [x, y, width, height] = this.box;
    const at = centre ?? { x: x + width / 2, y: y + height / 2 };
    const scale = Math.min(Math.max(width / factor, this.size[0] / 20), this.size[0]) / width;
    this.show(at.x - (at.x - x) * scale, at.y - (at.y - y) * scale, width * scale);
  }

  moved(event) {
    const last = this.pointers.get(event.pointerId);
    if (!last) return;
    const apart = (one, other) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY);
    const finger = [...this.pointers.values()].find((one) => one !== last);
    if (finger) {
      this.zoom(apart(event, finger) / (apart(last, finger) || 1), this.inImage(finger));
    } else {
      const [from, to] = [this.inImage(last), this.inImage(event)];
      this.show(this.box[0] + from.x - to.x, this.box[1] + from.y - to.y, this.box[2]);
    }
    this.travel += apart(event, last);
    this.pointers.set(event.pointerId, event);
  }

  inImage(event) {
    return new DOMPoint(event.clientX, event.clientY).matrixTransform(this.svg.getScreenCTM().inverse());
  }
}
