/* tflchef's recipes: TFLite models in protobuf's text form. A recipe is compiled to a FlatBuffer,
 * which takes its place as the source, and from there on it is a TFLite model like any other. */
#ifndef MR_IMPORT_TFLITE_RECIPE_RECIPE_H
#define MR_IMPORT_TFLITE_RECIPE_RECIPE_H

#include "import/common/format.h"

bool mr_recipe_recognise(const mr_sniff *sniff);
mr_status mr_recipe_read(mr_graph *graph, mr_source *source, const char *path,
                         const mr_observer *observer, mr_error *err);

#endif
