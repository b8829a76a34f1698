"""Find the salient object in a real stereo pair, and draw photo, depth, mask and cut-out side by side."""

import sys

from PIL import Image
from skimage.data import stereo_motorcycle

import rgbd_sod
from rgbd_sod.rendering import contact_sheet, depth_picture, render

output = sys.argv[1] if len(sys.argv) > 1 else "quickstart.png"
photo, _, disparity = stereo_motorcycle()  # the disparity has infinite holes, which is fine

predictor = rgbd_sod.Predictor(rgbd_sod.create_model("sidecar_sam2"))
saliency = predictor(photo, disparity)

depth = depth_picture(rgbd_sod.read_pair(photo, disparity))
pictures = [Image.fromarray(photo), depth, render(photo, saliency), rgbd_sod.cutout(photo, saliency)]
contact_sheet([("", pictures)], cell=(444, 300), headings=["Photo", "Depth", "Mask", "Cut-out"]).save(output)
print(f"wrote {output}; the object covers {(saliency > 0.5).mean():.0%} of the photo")
