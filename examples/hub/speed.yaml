image: speed.png
resolution: 0.05
origin: [-0.3, -0.3, 0.0]
negate: 0
mode: scale
occupied_thresh: 1.0
free_thresh: 0.0
