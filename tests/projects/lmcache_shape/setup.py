from polywheel.setuptools import setup

setup()
