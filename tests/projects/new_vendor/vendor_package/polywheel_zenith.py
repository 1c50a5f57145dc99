BACKEND = {
    "device": "zpu",
    "known-archs": ["z1", "z2"],
    "default-archs": ["z2"],
    "devices": {"nodes": "/dev/zpu[0-9]*", "visible": ["ZPU_VISIBLE_DEVICES"]},
    "sdk": {
        "runtime": {
            "variable": "ZENITH_HOME",
            "roots": ["/opt/zenith-*"],
            "programs": ["bin/vendor-cc"],
            "headers": ["vendor.h"],
            "libraries": ["vendor"],
            "bundle": True,
            "env": {"VENDOR_CC": "{root}/bin/vendor-cc"},
        }
    },
}
