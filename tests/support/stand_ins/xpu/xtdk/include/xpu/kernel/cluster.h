#pragma once

#define __global__
