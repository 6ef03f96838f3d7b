image: hub.png
resolution: 0.05
origin: [-0.3, -0.3, 0.0]
negate: 0
mode: trinary
occupied_thresh: 0.65
free_thresh: 0.196
