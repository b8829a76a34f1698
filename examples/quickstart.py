"""Find the salient object in a real stereo pair, and draw photo, depth, mask and cut-out side by side."""

import sys

from PIL import Image
from skimage.data import stereo_motorcycle

import rgbd_sod
from rgbd_sod.rendering import contact_sheet, render

output = sys.argv[1] if len(sys.argv) > 1 else "quickstart.png"
photo, _, disparity = stereo_motorcycle()  # the disparity has infinite holes, which is fine

model = rgbd_sod.create_model("rd3d_r50")
saliency = rgbd_sod.predict(model, photo, disparity)

_, depth = rgbd_sod.preprocess(photo, disparity, size=512)
depth_picture = render(photo, depth[0].numpy()).resize(photo.shape[1::-1])
pictures = [Image.fromarray(photo), depth_picture, render(photo, saliency), render(photo, saliency, "cutout")]
contact_sheet([("Photo, depth, mask and cut-out", pictures)], cell=(444, 300)).save(output)
print(f"wrote {output}; the object covers {(saliency > 0.5).mean():.0%} of the photo")
