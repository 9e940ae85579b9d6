"""Boxes that other tools drew: YOLO, COCO and Pascal VOC annotations."""
