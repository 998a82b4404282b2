/* tflchef's recipes: TFLite models in protobuf's text form. A recipe is compiled to a FlatBuffer,
 * which takes its place as the source, and from there on it is a TFLite model like any other. */
#ifndef MR_IMPORT_TFLITE_RECIPE_RECIPE_H
#define MR_IMPORT_TFLITE_RECIPE_RECIPE_H

#include "import/common/format.h"

extern const mr_format mr_recipe_format;

#endif
